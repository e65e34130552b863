#pragma once

#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>

#include "opwell/request.h"

namespace opwell::internal {

struct ItemRange {
  int64_t begin, end;
};

// Cuts a request into pieces along its items.
class Splitter {
 public:
  // `request` must outlive the result.
  static absl::StatusOr<Splitter> Create(const Request& request);

  int64_t items() const { return lists_.front().items(); }

  // Returns the longest prefix of `range` that has at most `bytes` of tensors, but at least one
  // item.
  ItemRange Cut(ItemRange range, int64_t bytes) const;

  // For the items of `range`: the inputs, then each step's arguments in order.
  std::vector<TensorList> Lists(ItemRange range) const;

 private:
  class IndexedList {
   public:
    explicit IndexedList(const TensorList& tensors);
    int64_t items() const { return first_items_.back(); }
    int64_t BytesBefore(int64_t item) const;
    TensorList Slice(ItemRange range) const;

   private:
    size_t TensorOf(int64_t item) const;

    const TensorList* tensors_;
    // The index of each tensor's first item, followed by the total number of items.
    std::vector<int64_t> first_items_ = {0};
    std::vector<int64_t> first_bytes_ = {0};
  };

  std::vector<IndexedList> lists_;
  int64_t most_items_ = 0;
};

}  // namespace opwell::internal
