// A thread makes a pixel, adding up its taps in the order in which the CPU does.
#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/gpu_kernels.cuh"
#include "kernels/ops/pixels/recipe.h"

namespace opwelld::pixels {

// Outside the unnamed namespace, where nvcc would refuse the Cost that only a CPU asks for.
struct PixelPass {
  OPWELL_HOST_DEVICE static int Count(const Work& work) {
    return work.target.height * work.target.width;
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const Work& work) { return work.target.channels; }
};

namespace {

// Stands for a source whose dtype is looked up as it is read.
struct AnyType {};

template <class T>
OPWELL_HOST_DEVICE float Load(const Work& work, int index) {
  const auto as = [&](auto type) {
    return static_cast<float>(Widen(static_cast<const decltype(type)*>(work.in)[index]));
  };
  if constexpr (!std::is_same_v<T, AnyType>) {
    return as(T{});
  } else {
    switch (work.geometry.source_dtype) {
      case DType::kInt8:
        return as(int8_t{});
      case DType::kUint16:
        return as(uint16_t{});
      case DType::kInt16:
        return as(int16_t{});
      case DType::kUint32:
        return as(uint32_t{});
      case DType::kInt32:
        return as(int32_t{});
      case DType::kUint64:
        return as(uint64_t{});
      case DType::kInt64:
        return as(int64_t{});
      case DType::kFloat16:
        return as(Float16{});
      case DType::kBfloat16:
        return as(Bfloat16{});
      case DType::kFloat64:
        return as(double{});
      default:
        return as(uint8_t{});
    }
  }
}

// Calls visit(T{}) with the source type of a launch.
template <class Visitor>
void VisitSource(const Variant& variant, Visitor visit) {
  if (variant.dtype == static_cast<uint16_t>(DType::kUint8)) return visit(uint8_t{});
  if (variant.dtype == static_cast<uint16_t>(DType::kFloat32)) return visit(float{});
  visit(AnyType{});
}

template <class T>
struct CopyPixel : PixelPass {
  OPWELL_HOST_DEVICE static void Apply(const Work& work, int i) {
    const Target& target = work.target;
    const int y = i / target.width, x = i % target.width;
    const T* in = static_cast<const T*>(work.in) +
                  work.IndexOf(work.geometry.down.Nearest(y), work.geometry.across.Nearest(x));
    T* out = static_cast<T*>(target.out) + target.PixelStart(y, x);
    for (int c = 0; c < target.channels; ++c) out[c] = in[c];
  }
};

template <class T, Mode kMode>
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
      return Load<T>(work, work.IndexOf(row, column) + first + c);
    };
    float values[kCount] = {};
    if constexpr (kMode == Mode::kPoint) {
      const int row = geometry.down.Nearest(y), column = geometry.across.Nearest(x);
      for (int c = 0; c < kCount; ++c) values[c] = load(row, column, c);
    } else if constexpr (kMode == Mode::kBilinear) {
      const Pair down(geometry.down, y), across(geometry.across, x);
      for (int c = 0; c < kCount; ++c) {
        values[c] =
            down.Mix(across.Mix(load(down.low, across.low, c), load(down.low, across.high, c)),
                     across.Mix(load(down.high, across.low, c), load(down.high, across.high, c)));
      }
    } else {
      const int32_t *down = work.RowEntry(y), *across = work.ColumnEntry(x);
      const int top = down[0], rows = down[1], left = across[0], columns = across[1];
      for (int k = 0; k < columns; ++k) {
        float sums[kCount] = {};
        for (int r = 0; r < rows; ++r) {
          const auto weight = BitCast<float>(down[2 + r]);
          for (int c = 0; c < kCount; ++c) sums[c] += weight * load(top + r, left + k, c);
        }
        for (int c = 0; c < kCount; ++c) values[c] += BitCast<float>(across[2 + k]) * sums[c];
      }
    }
    if (geometry.method != Method::kNone) {
      VisitFinished(work.target.dtype, [&](auto type) {
        for (int c = 0; c < kCount; ++c) values[c] = Rounded<decltype(type)>(values[c]);
      });
    }
    work.target.Store(y, x, first, values);
  }
};

struct Enqueuer {
  gpu::GpuRunner& runner;
  const std::vector<Work>& works;
  Mode mode;

  template <class T>
  void operator()(T) const {
    if (mode == Mode::kPoint) runner.Run<ComputePixel<T, Mode::kPoint>>(works);
    if (mode == Mode::kBilinear) runner.Run<ComputePixel<T, Mode::kBilinear>>(works);
    if (mode != Mode::kTaps) return;
    runner.Run<MakeTaps>(works);
    runner.Run<ComputePixel<T, Mode::kTaps>>(works);
  }
};

std::vector<gpu::JpegJob> JpegsOf(const Launch& launch) {
  std::vector<gpu::JpegJob> jobs;
  for (int i = 0; i < launch.count; ++i) {
    const Item& item = launch.items[i];
    if (static_cast<const Recipe*>(item.params)->geometry.decoded_bytes == 0) continue;
    jobs.push_back(
        {static_cast<const StagedJpeg*>(item.inputs[1].data), static_cast<uint8_t*>(item.scratch)});
  }
  return jobs;
}

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  launcher.Decode(JpegsOf(launch));
  const auto variant = BitCast<Variant>(launch.variant);
  gpu::GpuRunner runner(launcher);
  const std::vector<Work> works = WorksOf(runner, launch);
  if (variant.mode != Mode::kCopy)
    return VisitSource(variant, Enqueuer{runner, works, variant.mode});
  if (variant.dtype == 1) runner.Run<CopyPixel<uint8_t>>(works);
  if (variant.dtype == 2) runner.Run<CopyPixel<uint16_t>>(works);
  if (variant.dtype == 4) runner.Run<CopyPixel<uint32_t>>(works);
  if (variant.dtype == 8) runner.Run<CopyPixel<uint64_t>>(works);
}

}  // namespace

gpu::GpuKernel KernelForGpu() { return {kKernelName, Enqueue}; }

}  // namespace opwelld::pixels
