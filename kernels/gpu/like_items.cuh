// Launches whose items are all one stack (see Item::stack). Describing two of them then describes
// them all.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "kernels/gpu/launcher.cuh"

namespace opwelld::gpu {

// The descriptors of like items, as the first one's words and each word's step.
template <class Work>
struct Progression {
  static constexpr int kWords = sizeof(Tiled<Work>) / sizeof(uint64_t);

  uint64_t first[kWords], steps[kWords];

  OPWELL_DEVICE Tiled<Work> operator[](uint32_t index) const {
    uint64_t words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = first[i] + steps[i] * index;
    Tiled<Work> item;
    __builtin_memcpy(static_cast<void*>(&item), words, sizeof(item));
    return item;
  }
};

// A Work declares this type to have like items travel in the kernel's argument, with no table at
// all.
template <class Work>
concept TravelsInArgument = requires {
  typename Work::InArgument;
};

template <TravelsInArgument Work>
struct GridPart<Work> {
  // Null for like items.
  const Tiled<Work>* items;
  uint32_t first_tile;
  Progression<Work> like = {};

  OPWELL_DEVICE Tiled<Work> operator[](uint32_t index) const {
    return items != nullptr ? *AsGlobal(items + index) : like[index];
  }

  // The first lanes of a block call this together. It suits a descriptor too large for registers.
  OPWELL_DEVICE void CopyItem(uint32_t index, uint64_t* shared) const {
    const uint32_t i = threadIdx.x;
    if (i >= like.kWords) return;
    const uint64_t word = items != nullptr
                              ? LoadReadOnly(reinterpret_cast<const uint64_t*>(items + index) + i)
                              : like.first[i] + like.steps[i] * index;
    shared[i] = word;
  }
};

// Runs kernels for one launch, as a Launcher does. If the items are alike, launch() has only the
// first two, and each Run must get the descriptors of both, in order, or of neither. So an item's
// descriptor may depend only on that item. It may hold the addresses of the item's tensors and
// scratch, but nothing else that follows from them, such as their alignment.
class Batch {
 public:
  Batch(Launcher& launcher, const Launch& launch, bool may_abridge = true)
      : launcher_(launcher), launch_(launch), count_(launch.count) {
    constexpr int kMaxGridHeight = 65535;
    if (may_abridge && count_ > 2 && count_ <= kMaxGridHeight && launch.items[0].stack == count_) {
      launch_.count = 2;
    }
  }

  const Launch& launch() const { return launch_; }
  bool is_abridged() const { return launch_.count < count_; }
  // Of the whole launch.
  int count() const { return count_; }
  // From now on, one descriptor covers all the items.
  void TakeAsOne() { launch_.count = count_ = 1; }

  // For a kernel that takes about as long as a copy would, and so is never launched in parts.
  template <TravelsInArgument Work>
  void Run(void (*kernel)(GridPart<Work>), std::vector<Tiled<Work>>& items, dim3 block) {
    if (items.empty()) return;
    // One item, or two, are always a progression.
    const bool is_progression = items.size() <= 2 && items.front().tiles == items.back().tiles;
    if (is_abridged() && (items.size() != 2 || !is_progression))
      return launcher_.FailUnknownVariant();
    if (!is_progression) {
      return launcher_.RunInParts(kernel, items, block, [](const Work&) { return 0; });
    }
    if (items[0].tiles == 0) return;
    launcher_.Upload();
    const auto count = static_cast<uint32_t>(is_abridged() ? count_ : items.size());
    launcher_.Start(kernel, {nullptr, 0, Between(items.front(), items.back())},
                    dim3(items[0].tiles, count), block);
  }

 private:
  // Whether a word of the first item, and its step, are those of a place in one of its operands.
  bool IsAddress(uint64_t word, uint64_t step) const {
    const Item &first = launch_.items[0], &second = launch_.items[1];
    const auto is_in = [&](const void* own, const void* next) {
      constexpr uint64_t kReach = uint64_t{1} << 32;
      return step == Distance(own, next) && word - Distance(nullptr, own) + kReach < 2 * kReach;
    };
    bool is_address = first.scratch_bytes > 0 && is_in(first.scratch, second.scratch);
    for (int i = 0; i < first.input_count; ++i) {
      is_address = is_address || is_in(first.inputs[i].data, second.inputs[i].data);
    }
    for (int i = 0; i < first.output_count; ++i) {
      is_address = is_address || is_in(first.outputs[i].data, second.outputs[i].data);
    }
    return is_address;
  }

  template <class Work>
  Progression<Work> Between(const Tiled<Work>& first, const Tiled<Work>& second) const {
    Progression<Work> like;
    memcpy(like.first, &first, sizeof(first));
    memcpy(like.steps, &second, sizeof(second));
    for (int i = 0; i < like.kWords; ++i) {
      like.steps[i] -= like.first[i];
      // Like items may also differ in their padding, whose multiples would carry into a field.
      if (is_abridged() && !IsAddress(like.first[i], like.steps[i])) like.steps[i] = 0;
    }
    return like;
  }

  Launcher& launcher_;
  Launch launch_;
  int count_;
};

}  // namespace opwelld::gpu
