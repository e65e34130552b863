// Runs colour programs on runs of pixels whose channels are separated. The loops are plain, and the
// compiler vectorises them once for each of Highway's targets.
#include <algorithm>
#include <atomic>
#include <cstring>

#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/narrow.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/ops/color/color.h"
#include "kernels/ops/color/passes.h"
#include "kernels/ops/color/program.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/color/program_cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::color::HWY_NAMESPACE {
namespace {

// A run can also hold every level of uint8.
constexpr int kRun = kByteLevels;

template <class T>
struct alignas(64) Planes {
  T of_channel[3][kRun];
};

template <class T>
HWY_NOINLINE void Separate(const T* HWY_RESTRICT in, int channels, int count,
                           Planes<float>& HWY_RESTRICT planes) {
  auto& to = planes.of_channel;
  if (channels == 1) {
    for (int i = 0; i < count; ++i) to[0][i] = to[1][i] = to[2][i] = in[i];
    return;
  }
  for (int i = 0; i < count; ++i, in += 3) to[0][i] = in[0], to[1][i] = in[1], to[2][i] = in[2];
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void Execute(const Program& program, int begin, int end,
                                      const Measured& HWY_RESTRICT measured, int count,
                                      Planes<float>& HWY_RESTRICT planes) {
  auto& values = planes.of_channel;
  for (int next = begin; next < end; ++next) {
    VisitInstruction<T, true>(program.instructions[next], measured, [&](auto apply) {
      for (int i = 0; i < count; ++i) {
        const Rgb pixel = apply(Rgb{values[0][i], values[1][i], values[2][i]});
        values[0][i] = pixel.red, values[1][i] = pixel.green, values[2][i] = pixel.blue;
      }
    });
  }
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void Tally(Measure measure, const Planes<float>& HWY_RESTRICT planes,
                                    int count, Statistics& HWY_RESTRICT statistics) {
  using Math = Arithmetic<T>;
  const auto& values = planes.of_channel;
  const auto add_up = [&](auto value_of) {
    std::conditional_t<Math::kBytes, int32_t, int64_t> sum = 0;
    uint32_t has_nan = 0;
    for (int i = 0; i < count; ++i) {
      const float value = value_of(i);
      sum += Math::Summand(value);
      has_nan |= !Math::kBytes && IsNan(value) ? 1 : 0;
    }
    statistics.sum += sum;
    statistics.has_nan |= has_nan;
  };
  if (measure == Measure::kMeanOfRed) return add_up([&](int i) { return values[0][i]; });
  if (measure == Measure::kMeanOfGray)
    return add_up([&](int i) { return Math::Gray({values[0][i], values[1][i], values[2][i]}); });
  if (measure == Measure::kHistogram) {
    Planes<int32_t> levels;
    for (int c = 0; c < 3; ++c) {
      for (int i = 0; i < count; ++i) levels.of_channel[c][i] = Math::Level(values[c][i]);
    }
    for (int i = 0; i < count; ++i) {
      for (int c = 0; c < 3; ++c) ++statistics.counts[c][levels.of_channel[c][i]];
    }
    return;
  }
  for (int c = 0; c < 3; ++c) {
    uint32_t greatest = statistics.greatest[c], least = ~statistics.greatest_complement[c];
    for (int i = 0; i < count; ++i) {
      const uint32_t key = Math::Key(values[c][i]);
      greatest = key > greatest ? key : greatest;
      least = key < least ? key : least;
    }
    statistics.greatest[c] = greatest;
    statistics.greatest_complement[c] = ~least;
  }
}

// Where a run of pixels goes in the output, in elements.
struct Destination {
  int start, pixel_step, channel_step, channels;
};

// Stores value_of(pixel, channel) for each element of a run.
template <class Out, class ValueOf>
HWY_NOINLINE HWY_FLATTEN void Store(Out* HWY_RESTRICT out, const Destination to, int count,
                                    const ValueOf value_of) {
  out += to.start;
  if (to.pixel_step == 3) {
    for (int i = 0; i < count; ++i, out += 3)
      out[0] = value_of(i, 0), out[1] = value_of(i, 1), out[2] = value_of(i, 2);
    return;
  }
  for (int c = 0; c < to.channels; ++c) {
    Out* HWY_RESTRICT plane = out + int64_t{c} * to.channel_step;
    if (to.pixel_step == 1) {
      for (int i = 0; i < count; ++i) plane[i] = value_of(i, c);
    } else {
      for (int64_t i = 0; i < count; ++i) plane[i * to.pixel_step] = value_of(i, c);
    }
  }
}

// Normalizes the planes, and converts them to the output's dtype.
template <class Out>
HWY_NOINLINE HWY_FLATTEN void Convert(const EpilogueTarget& target,
                                      const Planes<float>& HWY_RESTRICT planes, int count,
                                      Planes<Out>& HWY_RESTRICT converted) {
  const EpilogueTarget own = target;
  for (int c = 0; c < own.channels; ++c) {
    for (int i = 0; i < count; ++i)
      converted.of_channel[c][i] = NarrowInLoop<Out>(own.Normalized(planes.of_channel[c][i], c));
  }
}

// Calls body(first pixel, count, destination) for runs that cover the pixels from `begin` to `end`.
template <class Body>
void ForEachRun(const Program& program, const EpilogueTarget& target, int begin, int end,
                Body body) {
  const int step = target.flips_columns ? -target.pixel_stride() : target.pixel_stride();
  for (int first = begin; first < end;) {
    const int y = first / target.width, x = first % target.width;
    const int count = std::min({kRun, end - first, program.flips() ? target.width - x : kRun});
    body(first, count,
         Destination{target.PixelStart(y, x), step, target.channel_stride(), target.channels});
    first += count;
  }
}

template <class T, class Out>
void RunPixels(const Item& item, const Measured& measured, int begin, int end) {
  const auto& program = *static_cast<const Program*>(item.params);
  const EpilogueTarget target{program.epilogue, program.moments, item.outputs[0].data};
  const auto* in = static_cast<const T*>(item.inputs[0].data);
  auto* out = static_cast<Out*>(target.out);
  const int channels = program.input_channels;
  Planes<float> planes;
  Planes<Out> converted;

  // Tables are faster than vectors for pixels that can stay bytes, for 16-bit floats, which are
  // converted in software, and for costly instructions.
  if constexpr (std::is_same_v<T, uint8_t>) {
    const std::span rest(program.instructions + program.per_pixel,
                         program.instructions + program.count);
    if (program.per_pixel == 0 || sizeof(Out) == 2 ||
        std::ranges::any_of(rest, &Instruction::is_costly)) {
      for (auto& plane : planes.of_channel) {
        for (int level = 0; level < kByteLevels; ++level) plane[level] = static_cast<float>(level);
      }
      Execute<T>(program, program.per_pixel, program.count, measured, kByteLevels, planes);
      Convert(target, planes, kByteLevels, converted);
      return ForEachRun(program, target, begin, end, [&](int first, int count, Destination to) {
        const uint8_t* levels = in + first * channels;
        int64_t pixel_step = channels, channel_step = channels / 3;
        Planes<uint8_t> bytes;
        if (program.per_pixel > 0) {
          Separate(levels, channels, count, planes);
          Execute<T>(program, 0, program.per_pixel, measured, count, planes);
          for (int c = 0; c < 3; ++c) {
            std::copy_n(planes.of_channel[c], count, bytes.of_channel[c]);
          }
          levels = reinterpret_cast<const uint8_t*>(&bytes), pixel_step = 1, channel_step = kRun;
        }
        Store(out, to, count, [=, &converted](int64_t i, int c) {
          return converted.of_channel[c][levels[i * pixel_step + c * channel_step]];
        });
      });
    }
  }
  ForEachRun(program, target, begin, end, [&](int first, int count, Destination to) {
    Separate(in + first * channels, channels, count, planes);
    Execute<T>(program, 0, program.count, measured, count, planes);
    Convert(target, planes, count, converted);
    Store(out, to, count, [&converted](int64_t i, int c) { return converted.of_channel[c][i]; });
  });
}

}  // namespace

void MeasureBand(const Item& item, int begin, int end, Statistics& statistics) {
  const auto& program = *static_cast<const Program*>(item.params);
  ProgramTypes::Visit(program.epilogue.dtype, [&]<class T>(T) {
    const Measured nothing_yet{};
    Planes<float> planes;
    for (int first = begin; first < end; first += kRun) {
      const int count = std::min(kRun, end - first);
      Separate(static_cast<const T*>(item.inputs[0].data) + first * program.input_channels,
               program.input_channels, count, planes);
      Execute<T>(program, 0, program.measured_after, nothing_yet, count, planes);
      Tally<T>(program.measure, planes, count, statistics);
    }
  });
}

void RunBand(const Item& item, const Measured& measured, int begin, int end) {
  const Epilogue& epilogue = static_cast<const Program*>(item.params)->epilogue;
  ProgramTypes::Visit(epilogue.dtype, [&]<class T>(T) {
    VisitEpilogueType(epilogue.out_dtype,
                      [&]<class Out>(Out) { RunPixels<T, Out>(item, measured, begin, end); });
  });
}

}  // namespace opwelld::color::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::color {
namespace {

HWY_EXPORT(MeasureBand);
HWY_EXPORT(RunBand);

const Program& ProgramOf(const Item& item) { return *static_cast<const Program*>(item.params); }

void RaiseTo(uint32_t value, uint32_t& shared) {
  const std::atomic_ref greatest(shared);
  for (uint32_t seen = greatest; seen < value && !greatest.compare_exchange_weak(seen, value);) {
  }
}

// Adds one band's statistics to those of its image.
void Merge(Measure measure, const Statistics& band, Statistics& image) {
  std::atomic_ref(image.sum) += band.sum;
  RaiseTo(band.has_nan, image.has_nan);
  for (int c = 0; c < 3; ++c) {
    RaiseTo(band.greatest[c], image.greatest[c]);
    RaiseTo(band.greatest_complement[c], image.greatest_complement[c]);
    for (int level = 0; measure == Measure::kHistogram && level < kByteLevels; ++level)
      std::atomic_ref(image.counts[c][level]) += band.counts[c][level];
  }
}

void MakeEqualizingTable(const int32_t* counts, int pixels, uint8_t* table) {
  constexpr Levels kLevels{kByteLevels, UINT8_MAX};
  int highest = kByteLevels - 1;
  while (counts[highest] == 0) --highest;
  const uint32_t step = kLevels.StepOf(pixels, counts[highest]);
  for (int level = 0, below = 0; level < kByteLevels; below += counts[level++])
    table[level] = step == 0 ? level : kLevels.EntryFor(below, step);
}

Measured MeasuredOf(const Item& item) {
  const Program& program = ProgramOf(item);
  Measured measured{};
  if (program.measure == Measure::kNothing) return measured;
  const auto& statistics = *static_cast<const Statistics*>(item.scratch);
  ProgramTypes::Visit(program.epilogue.dtype, [&]<class T>(T) {
    measured.mean = Arithmetic<T>::Mean(statistics, program.pixels());
    for (int c = 0; c < 3; ++c)
      Arithmetic<T>::ReadRange(statistics, c, measured.low[c], measured.divisor[c]);
  });
  for (int c = 0; c < 3 && program.measure == Measure::kHistogram; ++c)
    MakeEqualizingTable(statistics.counts[c], program.pixels(), measured.equalized[c]);
  return measured;
}

}  // namespace

void RunProgramOnCpu(ThreadPool& pool, const Launch& launch) {
  if (!ProgramTypes::Has(static_cast<DType>(launch.variant))) throw UnknownVariant();
  constexpr int64_t kPixelCost = 3;
  bool measures = false;
  for (const Item& item : std::span(launch.items, launch.count)) {
    if (ProgramOf(item).measure == Measure::kNothing) continue;
    *static_cast<Statistics*>(item.scratch) = {};
    measures = true;
  }
  if (measures) {
    pool.ForEachBand(
        launch.count,
        [&](int index) {
          const Program& program = ProgramOf(launch.items[index]);
          const int pixels = program.measure == Measure::kNothing ? 0 : program.pixels();
          return ThreadPool::Rows{pixels, kPixelCost};
        },
        [&](int index, int begin, int end) {
          const Item& item = launch.items[index];
          Statistics band{};
          HWY_DYNAMIC_DISPATCH(MeasureBand)(item, begin, end, band);
          Merge(ProgramOf(item).measure, band, *static_cast<Statistics*>(item.scratch));
        });
  }
  pool.ForEachBand(
      launch.count,
      [&](int index) {
        return ThreadPool::Rows{ProgramOf(launch.items[index]).pixels(), kPixelCost};
      },
      [&](int index, int begin, int end) {
        const Item& item = launch.items[index];
        HWY_DYNAMIC_DISPATCH(RunBand)(item, MeasuredOf(item), begin, end);
      });
}

}  // namespace opwelld::color
#endif
