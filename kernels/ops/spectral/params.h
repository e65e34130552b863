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
  // Centred frames start this many samples early. If they do, the signal is zero-padded to `extent`
  // samples, and then reflected at both ends.
  int margin = 0, extent = 0;
};

struct Mel {
  int bands;
  // The number of weights in all the bands' filters.
  int weights;
  bool squared, base_10;
  double log_offset, log_floor;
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

// A mel band weights a range of bins. Its weights end where the next band's begin.
struct Band {
  int32_t first_bin, first_weight;
};

// A band that has a bin in its range, and the index of its weight for that bin.
struct BinUse {
  int32_t band, weight;
};

template <class Real>
struct Tables {
  // For the fused kernel: exp(-2 pi i k / length).
  const Complex<Real>* twiddles;
  const Real* window;
  const Real* weights;
  // One more than there are bands.
  const Band* bands;
  // Only for the gradient: where each bin's uses begin, and where the last one's end.
  const int32_t* bin_starts;
  const BinUse* uses;

  static Tables At(const void* memory, const Recipe& recipe, bool fused) {
    Tables tables{static_cast<const Complex<Real>*>(memory)};
    tables.window =
        reinterpret_cast<const Real*>(tables.twiddles + (fused ? recipe.fft.lengths.sizes[2] : 0));
    if (recipe.mel.bands == 0) return tables;
    tables.weights = tables.window + recipe.framing.used;
    tables.bands = reinterpret_cast<const Band*>(tables.weights + recipe.mel.weights);
    tables.bin_starts = reinterpret_cast<const int32_t*>(tables.bands + recipe.mel.bands + 1);
    tables.uses = reinterpret_cast<const BinUse*>(tables.bin_starts + recipe.fft.bins() + 1);
    return tables;
  }
};

// Where the fused kernel puts an item's features.
enum class Destination { kOutput, kScratch };

inline float* FeaturesOf(const Item& item, Destination destination) {
  return static_cast<float*>(destination == Destination::kScratch ? item.scratch
                                                                  : item.outputs[0].data);
}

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
