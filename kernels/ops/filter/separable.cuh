// One GPU kernel for both axes of a separable filter, with any window that fits a block.
//
// A team of threads walks down a strip of the image, kRun rows at a time. Each thread filters four
// columns from global memory, and leaves them in shared memory with the channels in planes. It then
// filters a run of four rows along one plane, and the results go back by the same way.
//
// An Op says what is computed: see WeightedSum and GreatestKey. Its Value of zero changes no sum.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/ops/filter/stacks.cuh"
#include "kernels/ops/filter/tile_columns.cuh"
#include "kernels/ops/filter/tile_epilogue.cuh"

namespace opwelld::filter {

// The most runs of rows in one team's strip.
inline constexpr int kMostSteps = 8;

// Four rows of one channel in shared memory, as a Line.
template <class Value>
struct PlaneLine {
  static constexpr int kAhead = kRun;

  // The first slot of a run.
  Four<Value>* slots;

  template <int kCount>
  OPWELL_DEVICE int Fetch(int first) const {
    return first;
  }
  OPWELL_DEVICE Four<Value>& Get(int first, int i) const {
    const uint32_t runs = static_cast<uint32_t>(first) / kRun, rest = first & (kRun - 1);
    return (slots + first + runs)[i + (rest + i) / kRun];
  }
  // A group's total is kept in the spare slot of the run in which the group starts.
  OPWELL_DEVICE Four<Value>& Total(int group) const { return slots[group * (kRun + 1) + kRun]; }
};

// Fills this thread's share of the slots that lie outside the image. `origin` is the pixel at
// position 0, and `end` the position after the tile's last tap.
template <class Value>
OPWELL_DEVICE void PadPlane(const Axis& across, Value constant, int origin, int end, int run,
                            int runs, Four<Value>* plane) {
  const int before = max(-origin, 0), inside = min(across.size - origin, end) - before;
#pragma unroll 1
  for (int i = run; i < end - inside; i += runs) {
    const int position = i < before ? i : i + inside, source = across.Source(origin + position);
    Four<Value> values = {{constant, constant, constant, constant}};
    if (source >= 0) values = plane[SlotOf(source - origin)];
    plane[SlotOf(position)] = values;
  }
}

// Halves the edges among a run of outputs from `first` on, and doubles the lines that have a bit.
OPWELL_DEVICE void WeighEdges(const Axis& axis, int first, uint32_t doubled,
                              Four<float> (&sums)[kRun]) {
#pragma unroll
  for (int r = 0; r < kRun; ++r) {
    const float factor = axis.IsEdge(first + r) ? 0.5F : 1;
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[r].of[i] *= (doubled >> i & 1) != 0 ? 2 * factor : factor;
  }
}

// The rows that a block may load, which are a few more than it needs.
OPWELL_HOST_DEVICE int RowsOfTile(int tile_height, int taps) { return tile_height + taps + kRun; }

template <class Op>
__global__ void OPWELL_LAUNCH_BOUNDS(kMostTileThreads, 96)
    SeparableKernel(const gpu::Tiled<Stack>* __restrict__ stacks) {
  using T = typename Op::Element;
  using Value = typename Op::Value;
  const StackTile<T> tile = TileOfStack<T>(stacks);
  if (!tile.exists) return;

  // The params are read from shared memory when they are needed, which saves registers.
  auto* memory = static_cast<uint4*>(gpu::DynamicSharedMemory());
  const int param_slots = (tile.stack.params_bytes + kSlotBytes - 1) / kSlotBytes;
  const int tile_height = tile.stack.tile_height;
  const auto* staged = static_cast<const typename Op::Params*>(gpu::AsGlobal(tile.stack.params));
  const Window staged_window = tile.stack.window;
#pragma unroll 1
  for (int i = threadIdx.x; i < param_slots; i += blockDim.x) {
    memory[i] = gpu::LoadReadOnly(reinterpret_cast<const uint4*>(staged) + i);
  }
  auto* row_sources = reinterpret_cast<RowSource*>(memory + param_slots);
  const int row_count = RowsOfTile(tile_height, staged_window.down.taps);
#pragma unroll 1
  for (int i = threadIdx.x; i < row_count; i += blockDim.x) {
    const int y = staged_window.down.Source(tile.top - staged_window.down.before + i);
    const void* start = &staged->constant_word;
    if (y >= 0) start = tile.in + y * staged_window.row_length();
    row_sources[i] = {static_cast<const char*>(start), y >= 0 ? 1U : 0U, Op{*staged}.OperandOf(y)};
  }
  __syncthreads();
  const auto& params = *reinterpret_cast<const typename Op::Params*>(memory);
  const Window& window = params.window;
  const Tiling& tiling = params.tiling;
  const Op op{params};

  const int team = threadIdx.x / tiling.team_size, lane = threadIdx.x - team * tiling.team_size;
  const int strip = static_cast<uint32_t>(tile_height) / tiling.teams;
  const int first_top = tile.top + team * strip;
  const int left = tile.x * tiling.width, width = min(tiling.width, window.across.size - left);
  const ColumnPlaces<T> places(params, left, width, lane);
  auto* planes = reinterpret_cast<Four<Value>*>(row_sources + row_count) +
                 team * 2 * window.channels * tiling.pitch;
  const int runs = (width + kRun - 1) / kRun, plane = static_cast<uint32_t>(lane) / runs;
  const int run = lane - plane * runs;
  const PlaneLine<Value> along{planes + plane * tiling.pitch + SlotOf(run * kRun)};
  const bool is_aligned =
      (reinterpret_cast<uintptr_t>(tile.in) | window.row_length() * sizeof(T)) % 4 == 0;
  Four<Value> totals[GroupsIn(kLargestWindow) + kMostSteps];

#pragma unroll 1
  for (int done = 0; done < strip && tile.top + done < window.rows(); done += kRun) {
    const int top = first_top + done;
    const bool has_rows = team < tiling.teams && top < window.rows();
    Four<Value> sums[kRun];
    if (has_rows) {
      const ColumnLine<Op> down{op, places, is_aligned, row_sources + (top - tile.top)};
      const int taps = window.down.taps;
      if (op.IsGrouped(taps)) {
        const float weight = op.weights_down()[0];
        Four<Value>* own = totals + done / kRun;
        Four<Value> middle{};
#pragma unroll 1
        for (int group = 0; group < GroupsIn(taps); ++group) {
          if (done == 0) own[group] = TotalOfGroup<Op>(down, group, weight);
          middle = Merge<Op>(middle, own[group]);
        }
        FilterByGroups<Op>(down, taps, weight, middle, own + GroupsIn(taps), sums);
      } else {
        FilterByTaps<Op>(down, taps, op.weights_down(), sums);
      }
      if constexpr (Op::kHasAdjoint) {
        if (params.weighs_edges) WeighEdges(window.down, top, places.edges, sums);
      }
      const int second_half = window.channels * tiling.pitch;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (places.slots[i] < 0) continue;
        Four<Value>* slot = planes + places.slots[i];
        slot[0] = {{sums[0].of[i], sums[1].of[i], sums[2].of[i], sums[3].of[i]}};
        slot[second_half] = {{sums[4].of[i], sums[5].of[i], sums[6].of[i], sums[7].of[i]}};
      }
    }
    __syncthreads();

    const bool has_run = has_rows && plane < 2 * window.channels;
    const int taps = window.across.taps, origin = left - window.across.before;
    if (const int end = width + taps - 1; origin < 0 || origin + end > window.across.size) {
      if (has_run) {
        PadPlane(window.across, op.constant_column(), origin, end, run, runs,
                 planes + plane * tiling.pitch);
      }
      __syncthreads();
    }
    if (op.IsGrouped(taps)) {
      const int groups = GroupsIn(taps);
#pragma unroll 1
      for (int group = 0; has_run && run + group < runs + groups - 1; group += runs) {
        along.Total(group) = TotalOfGroup<Op>(along, group, 1);
      }
      __syncthreads();
      if (has_run) {
        Four<Value> middle{};
#pragma unroll 1
        for (int group = 0; group < groups; ++group) middle = Merge<Op>(middle, along.Total(group));
        FilterByGroups<Op, PlaneLine<Value>, Value>(along, taps, 1, middle, nullptr, sums);
      }
    } else if (has_run) {
      FilterByTaps<Op>(along, taps, op.weights_across(), sums);
    }
    __syncthreads();

    if (has_run) {
      if constexpr (Op::kHasAdjoint) {
        if (params.weighs_edges) WeighEdges(window.across, left + run * kRun, 0, sums);
      }
      op.Finish(sums);
      const int before = window.across.before;
#pragma unroll
      for (int r = 0; r < kRun; ++r) along.Get(before, r) = sums[r];
    }
    __syncthreads();

    if (params.epilogue_offset != 0) {
      if constexpr (Op::kHasEpilogue) {
        const EpilogueTarget target = TargetIn(memory, params.epilogue_offset, tile.out);
        const FilteredRows<Op> rows{op, params, planes, top, left, width, lane};
        if (target.has_color_matrix) {
          if (has_rows) rows.ApplyColorMatrix(target);
          __syncthreads();
        }
        if (has_rows) rows.Store(target);
        __syncthreads();
      }
    } else if (has_rows && places.outputs != 0) {
      // The thread reads only the slots that it writes next, so no barrier has to follow.
      const int second_half = window.channels * tiling.pitch;
      Four<uint32_t> bits[kRun];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Four<Value>* slot = planes + (places.slots[i] >= 0 ? places.slots[i] : kUnusedSlot);
        const Four<Value> halves[] = {slot[0], slot[second_half]};
#pragma unroll
        for (int r = 0; r < kRun; ++r) bits[r].of[i] = op.ToBits(halves[r / 4].of[r % 4]);
      }
      StoreColumns(places, bits, window.rows() - top, window.row_length(),
                   gpu::AsGlobal(tile.out) + top * window.row_length());
    }
  }
}

// Filters, and removes from `items`, those that have a tiling.
template <class Op>
void RunSeparable(gpu::Launcher& launcher, ItemList& items) {
  const ItemList tiled =
      TakeIf(items, [](const Item* item) { return SeparableParamsOf(*item).tiling.width != 0; });
  int64_t elements = 0;
  for (const Item* item : tiled) elements += WindowOf(*item).rows() * WindowOf(*item).row_length();
  // Longer strips spread a block's setup over more rows, but there must be blocks to fill the card.
  constexpr int64_t kElementsPerStep = 4 << 20;
  const auto most_steps =
      static_cast<int>(std::min<int64_t>(1 + elements / kElementsPerStep, kMostSteps));
  int threads = 0;
  int64_t shared_bytes = 0;
  auto stacks = CoverWithStacks(launcher, tiled, [&](const Item& item) {
    const Window& window = WindowOf(item);
    const Tiling& tiling = SeparableParamsOf(item).tiling;
    const int step_rows = tiling.teams * kRun;
    const int height = step_rows * EvenPart((window.rows() - 1) / step_rows + 1,
                                            std::min(most_steps, kMostRunsDown / tiling.teams));
    const int slots =
        RowsOfTile(height, window.down.taps) + tiling.teams * 2 * window.channels * tiling.pitch;
    threads = std::max(threads, tiling.teams * tiling.team_size);
    shared_bytes = std::max(shared_bytes, item.params_bytes + (slots + 1) * kSlotBytes);
    return TileShape{(window.across.size - 1) / tiling.width + 1, tiling.width, height};
  });
  launcher.Run(SeparableKernel<Op>, stacks, threads, shared_bytes);
}

}  // namespace opwelld::filter
