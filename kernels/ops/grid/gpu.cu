// For RGB images a thread takes a column of four pixels, whose loads are all in flight together,
// and stores them through the epilogue. For other images a thread takes one pixel.
#include <vector>

#include "kernels/epilogue/rgb_column.cuh"
#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/grid/field.h"
#include "kernels/ops/grid/sample.h"

namespace opwelld::grid {
namespace {

constexpr int kThreads = 128;
constexpr int kTileWidth = 32, kTileHeight = kThreads / kTileWidth * kRgbColumnRows;

struct RgbWork {
  Image image;
  EpilogueTarget target;
};

template <class T>
OPWELL_DEVICE float TapOr(const T* channel, int pixel, float outside) {
  return pixel < 0 ? outside : Widen(gpu::LoadReadOnly(channel + 3 * pixel));
}

// The results are not yet rounded.
template <class Path, class T = typename Path::Element>
OPWELL_DEVICE void SampleRgb(const Image& image, Point point, const float (&fill)[3],
                             float (&rgb)[3]) {
  const T* in = static_cast<const T*>(image.in);
  if constexpr (Path::kInterpolation == Interpolation::kNearest) {
    const int pixel = NearestPixel(image, point);
    OPWELL_UNROLL
    for (int c = 0; c < 3; ++c) rgb[c] = TapOr(in + c, pixel, fill[c]);
  } else {
    const Cell cell = CellOf(image, point);
    OPWELL_UNROLL
    for (int c = 0; c < 3; ++c) {
      float taps[4];
      OPWELL_UNROLL
      for (int i = 0; i < 4; ++i) taps[i] = TapOr(in + c, cell.pixels[i], 0);
      rgb[c] = Blend(cell.weights, taps, image.has_fill, fill[c]);
    }
  }
}

template <class Path, class T = typename Path::Element>
__global__ void __launch_bounds__(kThreads)
    RgbKernel(const gpu::Tiled<RgbWork>* __restrict__ items) {
  const auto tile = gpu::TileOfBlock(items);
  const Image& image = tile.work.image;
  const int thread = threadIdx.x;
  const int x = tile.x * kTileWidth + thread % kTileWidth;
  const int top = tile.y * kTileHeight + thread / kTileWidth * kRgbColumnRows;
  if ((x >= image.out_width) | (top >= image.out_height)) return;

  using Fill = std::conditional_t<Path::kInterpolation == Interpolation::kNearest, T, float>;
  float fill[3];
  OPWELL_UNROLL
  for (int c = 0; c < 3; ++c) {
    const int index = image.fill_per_channel ? c : 0;
    fill[c] = Widen(gpu::LoadReadOnly(static_cast<const Fill*>(image.fill) + index));
  }

  Point points[kRgbColumnRows];
  OPWELL_UNROLL
  for (int i = 0; i < kRgbColumnRows; ++i) {
    const int row = top + i < image.out_height ? top + i : top;
    points[i] = SourceOf(image, image.grid.mapping, x, row);
  }
  float rgb[kRgbColumnRows][3];
  OPWELL_UNROLL
  for (int i = 0; i < kRgbColumnRows; ++i) SampleRgb<Path>(image, points[i], fill, rgb[i]);

  float4 columns[3];
  OPWELL_UNROLL
  for (int c = 0; c < 3; ++c) columns[c] = {rgb[0][c], rgb[1][c], rgb[2][c], rgb[3][c]};
  if (TryStoreRgbColumn(tile.work.target, top, x, columns)) return;
  OPWELL_UNROLL
  for (int i = 0; i < kRgbColumnRows; ++i) {
    float values[3] = {Rounded<T>(rgb[i][0]), Rounded<T>(rgb[i][1]), Rounded<T>(rgb[i][2])};
    if (top + i < image.out_height) tile.work.target.Store(top + i, x, 0, values);
  }
}

template <class Path>
void EnqueueRgb(gpu::Launcher& launcher, gpu::GpuRunner& runner, const Launch& launch) {
  constexpr DType kDType = DTypeOf<typename Path::Element>();
  std::vector<gpu::Tiled<RgbWork>> items;
  items.reserve(launch.count);
  for (const Item* item = launch.items; item < launch.items + launch.count; ++item) {
    const Image image = ImageOf(runner, *item);
    const Epilogue none{image.out_height, image.out_width, 3, kDType, kDType};
    const Epilogue* epilogue = EpilogueOf(*item);
    const RgbWork work{image, TargetOf(runner, epilogue != nullptr ? *epilogue : none, *item)};
    items.push_back(
        gpu::Cover(work, {image.out_width, image.out_height}, {kTileWidth, kTileHeight}));
  }
  launcher.Run(RgbKernel<Path>, items, kThreads);
}

struct PixelWork {
  Image image;
  void* out;
};

template <class Path, class T = typename Path::Element>
struct PixelPass {
  OPWELL_HOST_DEVICE static int Count(const PixelWork& work) {
    return work.image.out_height * work.image.out_width;
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const PixelWork& work) { return work.image.channels; }

  OPWELL_HOST_DEVICE static void Apply(const PixelWork& work, int i) {
    const Image& image = work.image;
    const Point point =
        SourceOf(image, image.grid.mapping, i % image.out_width, i / image.out_width);
    SamplePixel<Path>(image, point, static_cast<T*>(work.out) + i * image.channels);
  }
};

struct Enqueuer {
  gpu::Launcher& launcher;
  const Launch& launch;

  template <class Path>
  void operator()(Path) const {
    gpu::GpuRunner runner(launcher);
    MakeDisplacements(runner, launch);
    if constexpr (Path::kChannels == 3) {
      EnqueueRgb<Path>(launcher, runner, launch);
    } else {
      runner.Run<PixelPass<Path>>(DescribeItems(launch, [&](const Item& item) {
        return PixelWork{ImageOf(runner, item), item.outputs[0].data};
      }));
    }
  }
};

}  // namespace

gpu::GpuKernel KernelForGpu() {
  return {kKernelName, [](gpu::Launcher& launcher, const Launch& launch) {
            VisitPath(launch, Enqueuer{launcher, launch});
          }};
}

}  // namespace opwelld::grid
