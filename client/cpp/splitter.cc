#include "client/cpp/splitter.h"

#include <algorithm>

#include "common/status.h"

namespace opwell::internal {
namespace {

constexpr int64_t kMaxPieceItems = 8192;
// The daemon's limit on items times steps.
constexpr int64_t kMaxPlans = 1 << 18;

absl::Status CheckHasItems(const TensorList& tensors, const std::string& name) {
  if (tensors.empty()) return Invalid(name, " has no tensor");
  const auto scalar = [](const Tensor& tensor) { return tensor.shape().empty(); };
  if (std::none_of(tensors.begin(), tensors.end(), scalar)) return absl::OkStatus();
  return Invalid(name, " has a tensor of shape []; axis 0 must count items");
}

}  // namespace

absl::StatusOr<Splitter> Splitter::Create(const Request& request) {
  Splitter splitter;
  OPWELL_RETURN_IF_ERROR(CheckHasItems(request.inputs, "inputs"));
  splitter.most_items_ = std::clamp<int64_t>(
      kMaxPlans / std::max<int64_t>(std::ssize(request.steps), 1), 1, kMaxPieceItems);
  const int64_t items = splitter.lists_.emplace_back(request.inputs).items();
  for (const Step& step : request.steps) {
    for (const auto& [name, tensors] : step.args) {
      OPWELL_RETURN_IF_ERROR(CheckHasItems(tensors, name));
      const int64_t count = splitter.lists_.emplace_back(tensors).items();
      if (count != 1 && count != items) {
        return Invalid(step.op, ": ", name, " has values for ", count,
                       " items; it must have 1, or one for each of the ", items, " inputs");
      }
    }
  }
  return splitter;
}

ItemRange Splitter::Cut(ItemRange range, int64_t bytes) const {
  const auto fits = [&](int64_t end) {
    int64_t total = 0;
    for (const IndexedList& list : lists_) {
      if (list.items() == items()) total += list.BytesBefore(end) - list.BytesBefore(range.begin);
    }
    return total <= bytes;
  };
  int64_t low = std::min(range.begin + 1, range.end);
  int64_t high = std::min(range.begin + most_items_, range.end);
  while (low < high) {
    const int64_t middle = high - (high - low) / 2;
    if (fits(middle)) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return {range.begin, low};
}

std::vector<TensorList> Splitter::Lists(ItemRange range) const {
  std::vector<TensorList> lists;
  lists.reserve(lists_.size());
  for (const IndexedList& list : lists_) {
    lists.push_back(list.Slice(list.items() == items() ? range : ItemRange{0, 1}));
  }
  return lists;
}

Splitter::IndexedList::IndexedList(const TensorList& tensors) : tensors_(&tensors) {
  for (const Tensor& tensor : tensors) {
    first_items_.push_back(first_items_.back() + tensor.shape()[0]);
    first_bytes_.push_back(first_bytes_.back() + tensor.bytes());
  }
}

size_t Splitter::IndexedList::TensorOf(int64_t item) const {
  return std::upper_bound(first_items_.begin(), first_items_.end(), item) - first_items_.begin() -
         1;
}

int64_t Splitter::IndexedList::BytesBefore(int64_t item) const {
  const size_t index = TensorOf(item);
  if (index == tensors_->size()) return first_bytes_.back();
  const Tensor& tensor = (*tensors_)[index];
  return first_bytes_[index] + (item - first_items_[index]) * (tensor.bytes() / tensor.shape()[0]);
}

TensorList Splitter::IndexedList::Slice(ItemRange range) const {
  if (range.end - range.begin == items()) return *tensors_;
  TensorList slices;
  for (size_t i = TensorOf(range.begin); first_items_[i] < range.end; ++i) {
    slices.push_back(
        (*tensors_)[i].Slice(std::max(range.begin, first_items_[i]) - first_items_[i],
                             std::min(range.end, first_items_[i + 1]) - first_items_[i]));
  }
  return slices;
}

}  // namespace opwell::internal
