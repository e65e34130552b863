// The family's launches, and the kernels for the dtypes and the filters that have no tuned one: a
// thread makes a pixel, adding up its taps in the order in which the CPU does.
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/jpeg/decoder.cuh"
#include "kernels/ops/pixels/gpu_parts.cuh"
#include "kernels/ops/pixels/two_passes.h"

namespace opwelld::pixels {
namespace {

struct PixelPass {
  OPWELL_HOST_DEVICE static int Count(const Work& work) {
    return work.target.height * work.target.width;
  }
  static int64_t Cost(const Work& work) {
    return work.target.channels * (1 + int64_t{work.down_words} * work.across_words);
  }
};

// For elements of eight bytes.
struct CopyPixel : PixelPass {
  OPWELL_HOST_DEVICE static void Apply(const Work& work, int i) {
    const EpilogueTarget& target = work.target;
    const int y = i / target.width, x = i % target.width;
    const uint64_t* in = static_cast<const uint64_t*>(work.in) +
                         work.IndexOf(work.geometry.NearestRow(y), work.geometry.NearestColumn(x));
    uint64_t* out = static_cast<uint64_t*>(target.out) + target.PixelStart(y, x);
    const int stride = target.channel_stride();
    for (int c = 0; c < target.channels; ++c) out[c * stride] = in[c];
  }
};

template <Mode kMode>
struct ComputePixel : PixelPass {
  OPWELL_HOST_DEVICE static void Apply(const Work& work, int i) {
    const int y = i / work.target.width, x = i % work.target.width;
    if (work.target.channels == 3) return Channels<3>(work, y, x, 0);
    for (int c = 0; c < work.target.channels; ++c) Channels<1>(work, y, x, c);
  }

  template <int kCount>
  OPWELL_HOST_DEVICE static void Channels(const Work& work, int y, int x, int first) {
    const Geometry& geometry = work.geometry;
    const auto load = [&](int row, int column, int c) {
      return Load<AnyType>(work, work.IndexOf(row, column) + first + c);
    };
    float values[kCount] = {};
    if constexpr (kMode == Mode::kPoint) {
      const int row = geometry.NearestRow(y), column = geometry.NearestColumn(x);
      for (int c = 0; c < kCount; ++c) values[c] = load(row, column, c);
    } else if constexpr (kMode == Mode::kBilinear) {
      const Pair down(geometry.down, y), across(geometry.across, x);
      for (int c = 0; c < kCount; ++c) {
        values[c] =
            down.Mix(across.Mix(load(down.low, across.low, c), load(down.low, across.high, c)),
                     across.Mix(load(down.high, across.low, c), load(down.high, across.high, c)));
      }
    } else {
      const TapsEntry down = work.RowEntry(y), across = work.ColumnEntry(x);
      const int top = down.first(), rows = down.count(), left = across.first();
      for (int k = 0, columns = across.count(); k < columns; ++k) {
        float sums[kCount] = {};
        for (int r = 0; r < rows; ++r) {
          const float weight = down.weight(r);
          for (int c = 0; c < kCount; ++c)
            sums[c] = fmaf(weight, load(top + r, left + k, c), sums[c]);
        }
        for (int c = 0; c < kCount; ++c) values[c] = fmaf(across.weight(k), sums[c], values[c]);
      }
    }
    if (geometry.method == Method::kNone) return work.target.Store(y, x, first, values);
    StoreResized(work.target, y, x, first, values);
  }
};

void EnqueueWorks(gpu::Launcher& launcher, const Variant& variant, const Works& works) {
  gpu::GpuRunner runner(launcher);
  switch (variant.mode) {
    case Mode::kCopy:
      return runner.Run<CopyPixel>(EnqueueGather(launcher, variant, works));
    case Mode::kPoint:
      return runner.Run<ComputePixel<Mode::kPoint>>(EnqueueGather(launcher, variant, works));
    case Mode::kBilinear:
      return runner.Run<ComputePixel<Mode::kBilinear>>(EnqueueBilinear(launcher, works));
    case Mode::kTaps:
      return runner.Run<ComputePixel<Mode::kTaps>>(EnqueueTiledTaps(launcher, variant, works));
    case Mode::kTwoPasses: {
      std::vector<Work> each;
      for (const Works::Stacked& stacked : works.stacks) works.Unstack(stacked, each);
      return ResizeInTwoPasses(runner, variant, each);
    }
    case Mode::kFixedPoint:
      return EnqueueFixedPoint(launcher, works);
  }
}

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  gpu::GpuRunner runner(launcher);
  EnqueueWorks(launcher, BitCast<Variant>(launch.variant), Works(runner, launch, true));
}

void EnqueueWithJpeg(gpu::Launcher& launcher, const Launch& launch) {
  // ResampleParams itself is not staged, and one of the kernels after the decoder needs its table.
  static_assert(jpeg::kTableBytesPerFile + kTableBytesPerItem + 16 <=
                kTableBytesPerItem + sizeof(ResampleParams) + sizeof(jpeg::Params));
  gpu::GpuRunner runner(launcher);
  Works works(runner, launch, false);
  const std::vector<jpeg::File> files = DescribeItems(launch, [](const Item& item) {
    return jpeg::File{jpeg::ParamsAtEnd(item.params, item.params_bytes),
                      static_cast<const uint8_t*>(item.inputs[0].data),
                      static_cast<char*>(item.scratch), item.failed};
  });
  for (size_t i = 0; i < files.size(); ++i) {
    const jpeg::File& file = files[i];
    const jpeg::Window picture = file.Picture();
    Work& work = works.stacks[i].work;
    work.geometry.MoveSource(picture.top, picture.left, picture.width);
    work.in = file.scratch + file.picture_offset;
    work.taps = reinterpret_cast<int32_t*>(file.scratch + file.scratch_bytes);
  }
  jpeg::EnqueueDecode(launcher, files);
  EnqueueWorks(launcher, BitCast<Variant>(launch.variant), works);
}

}  // namespace

gpu::GpuKernel KernelForGpu() { return {kKernelName, Enqueue}; }
gpu::GpuKernel JpegKernelForGpu() { return {kJpegKernelName, EnqueueWithJpeg}; }

}  // namespace opwelld::pixels
