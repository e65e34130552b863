#include "scheduler/lane.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "kernels/core/stacks.h"

namespace opwelld {
namespace {

// An operand has the same alignment on the device as on the host, up to this many bytes, so that
// copies can use wide words.
constexpr int64_t kAlignment = kOperandPadding / 2;
// The offset of an operand that is used where it lies.
constexpr int64_t kInPlace = -1;

bool IsOutput(const Job& job, int slot) {
  return std::ranges::any_of(
      job.steps, [&](const JobStep& step) { return slot >= step.first_output && slot < step.end; });
}

// Whether one copy may include an operand and the `gap` before it. Clients align each tensor of a
// list in their region, and one large copy is much faster than many small ones.
bool CanCopyAcross(int64_t gap, const Operand& operand, bool is_output) {
  return gap == 0 || (gap > 0 && gap < kAlignment && !is_output && operand.pinned_range != nullptr);
}

Copy CopyOf(std::vector<int32_t>& flags, std::byte* on_device) {
  return {flags.data(), on_device, std::ssize(flags) * int64_t{sizeof(int32_t)}};
}

template <class Visit>
void ForEachOutputOfFailedItems(std::span<const Piece> pieces, Visit visit) {
  for (const Piece& piece : pieces) {
    Job& job = *piece.job;
    for (int item = piece.begin; item < piece.end; ++item) {
      if (job.item_statuses[item].ok()) continue;
      for (int slot = 0; slot < job.steps.back().end; ++slot) {
        if (IsOutput(job, slot)) visit(job.operand(item, slot));
      }
    }
  }
}

// True if busy-waiting for the batch would cost far more CPU time than it could save.
bool TakesMilliseconds(std::span<const Piece> pieces) {
  constexpr int kManyFiles = 32;
  return std::ranges::any_of(pieces, [](const Piece& piece) {
    // A caller with device regions uses the GPU too, so the batch has to wait for a time slice.
    return piece.job->device != kAnyDevice ||
           (piece.job->wants_large_batches && piece.end - piece.begin >= kManyFiles);
  });
}

bool WritesAnything(Job& job, int item, int index) {
  const ItemStep& own = job.item_step(item, index);
  if (own.plan->kernel == nullptr) return false;
  const JobStep& step = job.steps[index + own.later_steps];
  for (int slot = step.first_output; slot < step.end; ++slot) {
    if (job.operand(item, slot).bytes > 0) return true;
  }
  return false;
}

}  // namespace

// Calls visit(row, operand, its index in views_, whether it is an output), in the order in which
// a dense batch lies in host memory.
template <class Visit>
void Lane::ForEachOperand(Visit visit) {
  for (auto begin = rows_.begin(); begin != rows_.end();) {
    Job& job = *begin->job;
    const auto end = std::find_if(begin, rows_.end(), [&](const Row& r) { return r.job != &job; });
    for (int slot = 0; slot < job.steps.back().end; ++slot) {
      const bool output = IsOutput(job, slot);
      for (auto row = begin; row != end; ++row) {
        visit(*row, job.operand(row->item, slot), row->first + slot, output);
      }
    }
    begin = end;
  }
}

absl::Status Lane::Run(std::span<const Piece> pieces, BatchWatch& watch,
                       std::vector<Piece>& declined, PhaseSeconds* seconds) {
  interrupt_ = watch.interrupt();
  enqueued_work_ = 0;
  std::optional<Arena::Lease> memory;
  const absl::Status enqueued = UnlessOutOfMemory([&] {
    CollectRows(pieces);
    memory.emplace(arena_, LayOut(), [&] { return watch.IsAbandoned(); });
    if (!memory->has_memory()) return absl::AbortedError("the wait for memory was interrupted");
    watch.Start();
    return RunPhases(pieces, memory->data(), seconds != nullptr);
  });
  if (TakesMilliseconds(pieces)) stream_->ExpectLongWait();
  // Wait even after a failure, since the stream may still be using the memory.
  absl::Status status = stream_->Wait();
  status.Update(enqueued);
  if (!status.ok()) {
    for (const Row& row : rows_) row.job->item_statuses[row.item] = absl::OkStatus();
    return status;
  }
  if (seconds != nullptr) *seconds = stream_->ReadMarks();
  return UnlessOutOfMemory([&] {
    CollectDeclined(declined);
    ForEachOutputOfFailedItems(pieces, [](const Operand& output) {
      if (output.host != nullptr) std::memset(output.host, 0, output.bytes);
    });
    return absl::OkStatus();
  });
}

void Lane::CollectDeclined(std::vector<Piece>& declined) {
  for (size_t i = 0; i < decline_flags_.size(); ++i) {
    if (decline_flags_[i] == 0) continue;
    const Row& row = rows_[i];
    declined.push_back({row.job, row.item, row.item + 1});
    // The declined item's later steps ran without their real input, so their errors do not count.
    row.job->item_statuses[row.item] = absl::OkStatus();
  }
}

absl::Status Lane::RunPhases(std::span<const Piece> pieces, std::byte* memory, bool timed) {
  ForEachOperand([&](const Row&, const Operand& operand, size_t index, bool) {
    const int64_t offset = offsets_[index];
    std::byte* own = operand.resident != nullptr ? operand.resident : operand.host;
    views_[index] = {offset == kInPlace ? own : memory + offset, operand.spec};
  });
  const Copy declines = CopyOf(decline_flags_, memory + decline_flags_offset_);
  if (timed) stream_->Mark(0);
  if (!in_place_) Transfer(/*upload=*/true);
  if (declines.bytes > 0) stream_->Upload({&declines, 1});
  if (timed) stream_->Mark(1);
  while (HasStepsLeft()) {
    OPWELL_RETURN_IF_ERROR(PauseIfLong());
    OPWELL_RETURN_IF_ERROR(RunRound(memory));
  }
  ForEachOutputOfFailedItems(pieces, [this](const Operand& output) {
    if (output.resident != nullptr) stream_->Zero(output.resident, output.bytes);
  });
  if (timed) stream_->Mark(2);
  // The flags are downloaded before the outputs. A small copy is a kernel, which would otherwise
  // need another turn on a shared device.
  if (declines.bytes > 0) stream_->Download({&declines, 1});
  if (!in_place_) Transfer(/*upload=*/false);
  if (timed) stream_->Mark(3);
  return absl::OkStatus();
}

void Lane::CollectRows(std::span<const Piece> pieces) {
  rows_.clear();
  size_t operands = 0;
  for (const Piece& piece : pieces) {
    for (int item = piece.begin; item < piece.end; ++item) {
      if (!piece.job->item_statuses[item].ok()) continue;
      rows_.push_back({piece.job, item, operands});
      operands += piece.job->steps.back().end;
    }
  }
  offsets_.resize(operands);
  views_.resize(operands);
  const bool may_decline = std::ranges::any_of(
      rows_, [](const Row& row) { return row.job->plan(row.item, 0).kernel->fallback != nullptr; });
  decline_flags_.assign(may_decline ? rows_.size() : 0, 0);
}

int64_t Lane::LayOut() {
  int64_t used = 0;
  Operand last{};
  bool last_was_output = false;
  ForEachOperand([&](const Row&, const Operand& operand, size_t index, bool output) {
    const bool on_host = operand.host != nullptr;
    if (operand.resident != nullptr || (on_host && (in_place_ || operand.stays_on_host))) {
      offsets_[index] = kInPlace;
      return;
    }
    const bool alike = on_host && last.host != nullptr && output == last_was_output;
    if (alike && !output && operand.host == last.host && operand.bytes == last.bytes) {
      // An argument that the items share.
      offsets_[index] = used - operand.bytes;
    } else {
      const int64_t gap = alike ? operand.host - (last.host + last.bytes) : -1;
      if (CanCopyAcross(gap, operand, output) && operand.pinned_range == last.pinned_range) {
        used += gap;
      } else {
        const auto address = reinterpret_cast<uintptr_t>(operand.host);
        used = RoundUp(used, kAlignment) + static_cast<int64_t>(address % kAlignment);
      }
      offsets_[index] = used;
      used += operand.bytes;
    }
    last = operand;
    last_was_output = output;
  });

  int64_t table_bytes = 0;
  for (Row& row : rows_) {
    row.scratch_offset = RoundUp(used, kOperandPadding);
    used = row.scratch_offset + row.job->costs[row.item].scratch_bytes;
    for (int step = 0; step < std::ssize(row.job->steps); ++step) {
      table_bytes += kTableBytesPerItem + RoundUp(row.job->plan(row.item, step).params.bytes(), 16);
    }
  }
  flags_offset_ = RoundUp(used, 16);
  decline_flags_offset_ = RoundUp(flags_offset_ + std::ssize(rows_) * int64_t{sizeof(int32_t)}, 16);
  table_offset_ =
      RoundUp(decline_flags_offset_ + std::ssize(decline_flags_) * int64_t{sizeof(int32_t)}, 16);
  return table_offset_ + table_bytes;
}

void Lane::Transfer(bool upload) {
  copies_.clear();
  const void* last_range = nullptr;
  ForEachOperand([&](const Row& row, const Operand& operand, size_t index, bool output) {
    if (output == upload || operand.host == nullptr || operand.bytes == 0 || row.failed()) return;
    if (operand.stays_on_host) return;
    auto* device = static_cast<std::byte*>(views_[index].data);
    if (!copies_.empty() && operand.pinned_range == last_range) {
      Copy& last = copies_.back();
      const std::byte* device_end = static_cast<std::byte*>(last.device) + last.bytes;
      if (device < device_end) return;
      const int64_t gap = device - device_end;
      if (CanCopyAcross(gap, operand, output) &&
          operand.host - (static_cast<std::byte*>(last.host) + last.bytes) == gap) {
        last.bytes += gap + operand.bytes;
        return;
      }
    }
    copies_.push_back({operand.host, device, operand.bytes, operand.pinned_range != nullptr});
    last_range = operand.pinned_range;
  });
  if (upload) {
    stream_->Upload(copies_);
  } else {
    stream_->Download(copies_);
  }
}

bool Lane::HasStepsLeft() {
  bool any = false;
  for (Row& row : rows_) {
    const auto steps = static_cast<int>(row.job->steps.size());
    if (row.failed()) row.step = steps;
    ++row.step;
    while (row.step < steps && !WritesAnything(*row.job, row.item, row.step)) ++row.step;
    any = any || row.step < steps;
  }
  return any;
}

absl::Status Lane::RunRound(std::byte* memory) {
  order_.clear();
  size_t input_count = 0;
  bool can_fail = false;
  for (size_t i = 0; i < rows_.size(); ++i) {
    const Row& row = rows_[i];
    if (row.step >= std::ssize(row.job->steps)) continue;
    if (row.job->cancelled) {
      row.job->item_statuses[row.item] = absl::CancelledError("the caller cancelled the request");
      continue;
    }
    const JobStep& slots = row.job->steps[row.step];
    order_.push_back(i);
    input_count += 1 + slots.first_output - slots.first_arg;
    can_fail = can_fail || row.plan().kernel->failure != nullptr;
  }
  const auto launch_of = [&](size_t i) {
    const Plan& plan = rows_[i].plan();
    return std::pair(plan.kernel, plan.variant);
  };
  if (!std::ranges::is_sorted(order_, {}, launch_of))
    std::ranges::sort(order_, {}, [&](size_t i) { return std::pair(launch_of(i), i); });

  std::byte* flags = memory + flags_offset_;
  if (can_fail) {
    flags_.assign(rows_.size(), 0);
    stream_->Upload({{CopyOf(flags_, flags)}});
  }
  inputs_.clear();
  inputs_.reserve(input_count);
  items_.clear();
  for (size_t at = 0; at < order_.size(); ++at) {
    const Row& row = rows_[order_[at]];
    const JobStep& slots = row.job->steps[row.step];
    const int last_step = row.step + row.job->item_step(row.item, row.step).later_steps;
    const Plan& plan = row.plan();
    enqueued_work_ += plan.work;
    const TensorView* views = &views_[row.first];
    std::byte* own_flags =
        plan.kernel->fallback != nullptr ? memory + decline_flags_offset_ : flags;
    const TensorView* inputs = &inputs_.emplace_back(views[slots.input]);
    inputs_.insert(inputs_.end(), views + slots.first_arg, views + slots.first_output);
    items_.push_back({.inputs = inputs,
                      .outputs = views + row.job->steps[last_step].first_output,
                      .input_count = 1 + slots.first_output - slots.first_arg,
                      .output_count = slots.end - slots.first_output,
                      .params = plan.params.data(),
                      .params_bytes = plan.params.bytes(),
                      .scratch = memory + row.scratch_offset,
                      .scratch_bytes = plan.scratch_bytes,
                      .failed = reinterpret_cast<int32_t*>(own_flags) + order_[at]});
    if (at + 1 == order_.size() || launch_of(order_[at + 1]) != launch_of(order_[at])) {
      FindStacks(items_);
      stream_->Run(*plan.kernel, {items_.data(), static_cast<int32_t>(items_.size()), plan.variant,
                                  memory + table_offset_, interrupt_});
      items_.clear();
    }
  }
  return can_fail ? ReadFailures(flags) : absl::OkStatus();
}

absl::Status Lane::PauseIfLong() {
  if (enqueued_work_ <= kBatchWork) return absl::OkStatus();
  enqueued_work_ = 0;
  OPWELL_RETURN_IF_ERROR(stream_->Wait());
  return interrupt_.IsRequested() ? absl::AbortedError("the chain was interrupted")
                                  : absl::OkStatus();
}

absl::Status Lane::ReadFailures(std::byte* flags) {
  stream_->Download({{CopyOf(flags_, flags)}});
  OPWELL_RETURN_IF_ERROR(stream_->Wait());
  for (const size_t i : order_) {
    if (flags_[i] == 0) continue;
    const Row& row = rows_[i];
    row.job->item_statuses[row.item] =
        Invalid(row.job->steps[row.step].op->schema.name, ": ", row.plan().kernel->failure);
  }
  return absl::OkStatus();
}

}  // namespace opwelld
