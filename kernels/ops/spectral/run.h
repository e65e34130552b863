// Takes a launch through its passes and FFTs, on any device.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "kernels/ops/spectral/passes.h"

namespace opwelld::spectral {

// Items that are alike and lie one after another, as a dense batch does. They are the rows of one
// larger item, so that the library is called once for all of them.
template <class Real>
struct Run {
  Recipe recipe;
  Tables<Real> tables;
  Real *in, *out;
  const Real* gradient;
  // The FFTs' input and output, which may be `in` and `out` themselves.
  Real *before, *after;
  Real* bands;
  void* work;
  int64_t work_bytes;

  int lines() const { return recipe.rows.count * recipe.framing.frames; }
  int length() const { return recipe.fft.lengths.sizes[2]; }
};

inline bool Follows(const Item& item, const Item& previous) {
  const auto adjacent = [](const TensorView& view, const TensorView& earlier) {
    return view.data == static_cast<char*>(earlier.data) + BytesOf(*earlier.spec);
  };
  return item.params_bytes == previous.params_bytes &&
         item.scratch == static_cast<char*>(previous.scratch) + previous.scratch_bytes &&
         adjacent(item.outputs[0], previous.outputs[0]) &&
         std::equal(item.inputs, item.inputs + item.input_count, previous.inputs, adjacent) &&
         (item.params == previous.params ||
          std::memcmp(item.params, previous.params, item.params_bytes) == 0);
}

template <class Real, class Runner>
Run<Real> RunOf(Runner& runner, const Item& first, int items) {
  Run<Real> run{
      .recipe = RecipeOf(first),
      .tables = TablesOf<Real>(runner, first),
      .in = static_cast<Real*>(first.inputs[0].data),
      .out = static_cast<Real*>(first.outputs[0].data),
      .gradient = first.input_count > 1 ? static_cast<Real*>(first.inputs[1].data) : nullptr};
  run.recipe.rows.count *= items;
  char* next = static_cast<char*>(first.scratch);
  Real** buffers[] = {&run.before, &run.after, &run.bands};
  for (int i = 0; i < 3; ++i) {
    *buffers[i] = reinterpret_cast<Real*>(next);
    next += items * run.recipe.buffer_bytes[i];
  }
  run.work = next;
  run.work_bytes = static_cast<char*>(first.scratch) + items * first.scratch_bytes - next;
  return run;
}

template <class Real, class Runner>
class Pipeline {
 public:
  Pipeline(Runner& runner, const Launch& launch) : runner_(runner) {
    for (int begin = 0, end = 0; begin < launch.count; begin = end) {
      const Item& first = launch.items[begin];
      const int64_t largest = std::max(
          {first.scratch_bytes, BytesOf(*first.inputs[0].spec), BytesOf(*first.outputs[0].spec)});
      // The passes index with int.
      for (++end; end < launch.count && (end - begin + 1) * largest < INT32_MAX / 2; ++end) {
        if (!Follows(launch.items[end], launch.items[end - 1])) break;
      }
      runs_.push_back(RunOf<Real>(runner, first, end - begin));
    }
  }

  void Perform(Op op) {
    if (op == Op::kCosine) {
      Each<BeforeCosine<Real>>(CosineOf);
      Transform();
      return Each<AfterCosine<Real>>(CosineOf);
    }
    if (op == Op::kFourier || op == Op::kSynthesis) {
      Load();
    } else {
      Each<CutFrames<Real>>([](const Run<Real>& run) { return FramesOf(run, run.in, run.before); });
    }
    if (op == Op::kFourier || op == Op::kAnalysis) return TransformAndStore();
    Transform();
    if (op != Op::kSynthesis) Each<SumBands<Real>>(MelOf);
    if (op == Op::kLogMel) return;
    if (op == Op::kLogMelGradient) {
      Each<SpreadBands<Real>>(MelOf);
      for (Run<Real>& run : runs_) {
        run.recipe.fft.kind = FftKind::kToReal;
        std::swap(run.before, run.after);
      }
      Transform();
    }
    Each<OverlapAdd<Real>>([](const Run<Real>& run) { return FramesOf(run, run.out, run.after); });
  }

 private:
  static bool IsAligned(const Real* data) {
    return reinterpret_cast<uintptr_t>(data) % (2 * sizeof(Real)) == 0;
  }

  static Frames<Real> FramesOf(const Run<Real>& run, Real* signals, Real* lines) {
    const Recipe& recipe = run.recipe;
    return {signals, lines, run.tables.window, recipe.framing, recipe.rows.count, run.length()};
  }

  static CosineLines<Real> CosineOf(const Run<Real>& run) {
    const Recipe& recipe = run.recipe;
    return {.in = run.in,
            .before = run.before,
            .after = run.after,
            .out = run.out,
            .rows = recipe.rows.count,
            .in_length = recipe.rows.in.sizes[2],
            .out_length = recipe.rows.out.sizes[2],
            .before_length = recipe.fft.in().sizes[2],
            .after_length = recipe.fft.out().sizes[2],
            .cosine = recipe.cosine,
            .scale = static_cast<Real>(recipe.scaling.all)};
  }

  static MelLines<Real> MelOf(const Run<Real>& run) {
    return {.spectra = reinterpret_cast<Complex<Real>*>(run.after),
            .gradient = run.gradient,
            .bands = run.gradient != nullptr ? run.bands : run.out,
            .tables = run.tables,
            .mel = run.recipe.mel,
            .lines = run.lines(),
            .bins = run.recipe.fft.bins(),
            .length = run.length()};
  }

  static Reframe<Real> ReframeOf(const Run<Real>& run, bool is_input) {
    const FftShape& fft = run.recipe.fft;
    const Scaling scaling = is_input == fft.writes_real() ? run.recipe.scaling : Scaling();
    return {.from = is_input ? run.in : run.after,
            .to = is_input ? run.before : run.out,
            .rows = run.lines(),
            .from_box = is_input ? run.recipe.rows.in : fft.out(),
            .to_box = is_input ? fft.in() : run.recipe.rows.out,
            .is_complex = is_input ? !fft.reads_real() : !fft.writes_real(),
            .scale = static_cast<Real>(scaling.all),
            .paired_scale = static_cast<Real>(scaling.all * scaling.paired),
            .length = run.length(),
            .hermitian = is_input && fft.writes_real()};
  }

  template <class Pass, class Describe>
  void Each(Describe describe) {
    std::vector<decltype(describe(runs_[0]))> works;
    works.reserve(runs_.size());
    for (const Run<Real>& run : runs_) works.push_back(describe(run));
    runner_.template Run<Pass>(works);
  }

  void Load() {
    std::vector<Reframe<Real>> copies;
    for (Run<Real>& run : runs_) {
      const FftShape& fft = run.recipe.fft;
      if (!fft.writes_real() && run.recipe.rows.in == fft.in() &&
          (!fft.reads_real() || IsAligned(run.in))) {
        run.before = run.in;
      } else {
        copies.push_back(ReframeOf(run, /*is_input=*/true));
      }
    }
    runner_.template Run<Reframe<Real>>(copies);
  }

  void Transform() {
    std::vector<FftBatch> batches;
    batches.reserve(runs_.size());
    for (const Run<Real>& run : runs_) {
      batches.push_back(
          {run.recipe.fft, run.lines(), run.before, run.after, run.work, run.work_bytes});
    }
    runner_.Transform(batches);
  }

  void TransformAndStore() {
    std::vector<Reframe<Real>> copies;
    for (Run<Real>& run : runs_) {
      const FftShape& fft = run.recipe.fft;
      if (run.recipe.rows.out == fft.out() && (!fft.writes_real() || IsAligned(run.out))) {
        run.after = run.out;
      }
      const Reframe<Real> copy = ReframeOf(run, /*is_input=*/false);
      if (copy.from != copy.to || copy.scale != 1 || copy.paired_scale != 1) copies.push_back(copy);
    }
    Transform();
    runner_.template Run<Reframe<Real>>(copies);
  }

  Runner& runner_;
  std::vector<Run<Real>> runs_;
};

// A runner also has Transform(batches).
template <class Runner>
void RunPipeline(Runner runner, const Launch& launch) {
  const auto variant = BitCast<Variant>(launch.variant);
  if (variant.is_double != 0) {
    Pipeline<double, Runner>(runner, launch).Perform(variant.op);
  } else {
    Pipeline<float, Runner>(runner, launch).Perform(variant.op);
  }
}

}  // namespace opwelld::spectral
