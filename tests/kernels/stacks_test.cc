#include "kernels/core/stacks.h"

#include <array>
#include <deque>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace opwelld {
namespace {

using testing::ElementsAre;

struct Described {
  // Offsets into one buffer.
  int in, out;
  int param = 0, size = 4, scratch = 0;
};

std::vector<int> StacksOf(const std::vector<Described>& all, int scratch_bytes = 0) {
  std::array<char, 256> memory{};
  std::deque<TensorSpec> specs;
  std::deque<std::array<TensorView, 2>> views;
  std::vector<Item> items;
  items.reserve(all.size());
  for (const Described& each : all) {
    const TensorSpec* spec = &specs.emplace_back(TensorSpec{.dims = {each.size}});
    views.push_back({{{&memory.at(each.in), spec}, {&memory.at(each.out), spec}}});
    items.push_back({.inputs = views.back().data(),
                     .outputs = &views.back()[1],
                     .input_count = 1,
                     .output_count = 1,
                     .params = &each.param,
                     .params_bytes = sizeof(each.param),
                     .scratch = &memory.at(each.scratch),
                     .scratch_bytes = scratch_bytes});
  }
  FindStacks(items);
  std::vector<int> stacks;
  stacks.reserve(items.size());
  for (const Item& item : items) stacks.push_back(item.stack);
  return stacks;
}

TEST(Stacks, EachItemCountsTheRestOfItsStack) {
  EXPECT_THAT(StacksOf({{0, 100}, {4, 90}, {8, 80}}), ElementsAre(3, 2, 1));
}

TEST(Stacks, OtherParamsOrShapesStartAnother) {
  EXPECT_THAT(StacksOf({{0, 100}, {4, 104}, {8, 108, 1}, {12, 112, 1, 3}}),
              ElementsAre(2, 1, 1, 1));
}

TEST(Stacks, AnUnevenStepOfAnyOperandStartsAnother) {
  EXPECT_THAT(StacksOf({{0, 100}, {4, 104}, {9, 108}, {13, 112}, {17, 120}}),
              ElementsAre(2, 1, 2, 1, 1));
}

TEST(Stacks, ScratchCountsOnlyIfThereIsSome) {
  const std::vector<Described> all = {{0, 100}, {4, 104}, {8, 108, 0, 4, 200}};
  EXPECT_THAT(StacksOf(all), ElementsAre(3, 2, 1));
  EXPECT_THAT(StacksOf(all, 8), ElementsAre(2, 1, 1));
}

}  // namespace
}  // namespace opwelld
