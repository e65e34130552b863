// What the spectral family's plans pass to its kernels. Every op is a pass, a batch of FFTs, and
// another pass.
#pragma once

#include <cstdint>

#include "kernels/core/fft.h"
#include "kernels/core/launch.h"

namespace opwelld::spectral {

inline constexpr char kKernelName[] = "spectral";
// The log-mel features of the usual frame sizes, with neither scratch nor a library.
inline constexpr char kFusedKernelName[] = "fused_log_mel";

inline constexpr int kFusedLengths[] = {256, 400, 512, 1024, 2048};

enum class Op : uint8_t {
  kFourier,
  kCosine,
  // Windowed frames, and their spectra.
  kAnalysis,
  // Spectra, and the sum of their windowed frames.
  kSynthesis,
  kLogMel,
  kLogMelGradient,
};

struct Variant {
  Op op;
  FftKind kind;
  uint16_t is_double;
};

template <class Real>
struct alignas(8) Complex {
  Real re, im;
};

// A row is an index of the axes that are not transformed.
struct Rows {
  int count;
  // One row of the input, and of the output.
  Box3 in, out;
};

// Applied on the complex side: before a transform to real numbers, and after any other.
struct Scaling {
  double all = 1;
  // Further, for the bins that stand for their mirror images too.
  double paired = 1;
};

// The first and the last element of a cosine transform's input or output have their own weights.
struct EndWeights {
  double first = 1, last = 1;
};

// Between its weights is the matrix of twice the cosines, whose transpose is then of the same form.
struct Cosine {
  int type, length;
  EndWeights before, after;
};

struct Framing {
  int samples;
  // In a row.
  int frames = 1;
  int step;
  // Of a frame's samples, those that the transform takes.
  int used;
};

struct Mel {
  int bands;
  bool squared;
  double log_offset;
};

// Followed by tables, as Tables::At reads them.
struct Recipe {
  FftShape fft;
  Rows rows;
  Scaling scaling;
  Cosine cosine;
  Framing framing;
  Mel mel;
  // Of scratch, in this order: the transforms' input and output, and a value for each mel band. The
  // rest is the library's.
  int64_t buffer_bytes[3];
};

// The edges of the mel bands cut the bins into segments. A band rises over the segment of its own
// number, and falls over the next.
template <class Real>
struct Tables {
  // For the fused kernel: exp(-2 pi i k / length).
  const Complex<Real>* twiddles;
  const Real* window;
  // For each bin: how far it is through its segment, and which that is, or -1.
  const Real* rise;
  const int32_t* segment;
  // The first bin of each segment, and the end of the last.
  const int32_t* starts;

  static Tables At(const void* memory, const Recipe& recipe, bool fused) {
    Tables tables{static_cast<const Complex<Real>*>(memory)};
    tables.window =
        reinterpret_cast<const Real*>(tables.twiddles + (fused ? recipe.fft.lengths.sizes[2] : 0));
    if (recipe.mel.bands == 0) return tables;
    tables.rise = tables.window + recipe.framing.used;
    tables.segment = reinterpret_cast<const int32_t*>(tables.rise + recipe.fft.bins());
    tables.starts = tables.segment + recipe.fft.bins();
    return tables;
  }
};

inline Recipe RecipeOf(const Item& item) {
  Recipe recipe;
  __builtin_memcpy(&recipe, item.params, sizeof(recipe));
  return recipe;
}

template <class Real, class Runner>
Tables<Real> TablesOf(Runner& runner, const Item& item, bool fused = false) {
  const void* tables = static_cast<const char*>(item.params) + sizeof(Recipe);
  return Tables<Real>::At(runner.Stage(tables, item.params_bytes - int64_t{sizeof(Recipe)}),
                          RecipeOf(item), fused);
}

}  // namespace opwelld::spectral
