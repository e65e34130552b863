#include <complex>
#include <vector>

#include "kernels/cpu/cpu_runner.h"
#include "kernels/cpu/fft.h"
#include "kernels/ops/spectral/planning.h"
#include "kernels/ops/spectral/run.h"
#include "kernels/ops/spectral/spectral.h"
#include "kernels/ops/spectral/whisper.h"

namespace opwelld::spectral {
namespace {

class FftRunner : public CpuRunner {
 public:
  explicit FftRunner(ThreadPool& pool) : CpuRunner(pool), pool_(pool) {}

  void Transform(const std::vector<FftBatch>& batches) { RunFfts(pool_, batches); }

 private:
  ThreadPool& pool_;
};

// `Real` is that of the tables and the arithmetic. Samples and features are float.
template <class Real>
void LogMelOfFrames(CpuRunner& runner, const Item& item, float* features, int begin, int end) {
  const Recipe recipe = RecipeOf(item);
  const Tables<Real> tables = TablesOf<Real>(runner, item, /*fused=*/true);
  const int length = recipe.fft.lengths.sizes[2], bands = recipe.mel.bands;
  const auto* signals = static_cast<const float*>(item.inputs[0].data);
  LineFft<Real> fft(length);
  std::vector<Real> frame(length), strengths(recipe.fft.bins());
  std::vector<std::complex<Real>> spectrum(strengths.size());
  float* out = features + int64_t{begin} * bands;
  for (int line = begin; line < end; ++line) {
    for (int j = 0; j < length; ++j)
      frame[j] = Windowed(signals, tables.window, recipe.framing, line, j);
    fft.FromReal(frame.data(), spectrum.data());
    for (size_t bin = 0; bin < spectrum.size(); ++bin) {
      strengths[bin] =
          Strength<Real>({spectrum[bin].real(), spectrum[bin].imag()}, recipe.mel.squared);
    }
    for (int band = 0; band < bands; ++band) {
      const Real sum = BandSum(tables, band, [&](int bin) { return strengths[bin]; });
      *out++ = LogOf(recipe.mel, static_cast<float>(sum));
    }
  }
}

template <class Real>
void RunFused(ThreadPool& pool, const Launch& launch, Destination destination) {
  CpuRunner runner(pool);
  pool.ForEachBand(
      launch.count,
      [&](int item) {
        const Recipe recipe = RecipeOf(launch.items[item]);
        return ThreadPool::Rows{recipe.rows.count * recipe.framing.frames,
                                8 * recipe.fft.lengths.volume() + recipe.mel.weights};
      },
      [&](int item, int begin, int end) {
        const Item& clip = launch.items[item];
        LogMelOfFrames<Real>(runner, clip, FeaturesOf(clip, destination), begin, end);
      });
}

}  // namespace

void RunOnCpu(ThreadPool& pool, const Launch& launch) { RunPipeline(FftRunner(pool), launch); }

void RunFusedOnCpu(ThreadPool& pool, const Launch& launch) {
  RunFused<float>(pool, launch, Destination::kOutput);
}

void RunWhisperOnCpu(ThreadPool& pool, const Launch& launch) {
  RunFused<double>(pool, launch, Destination::kScratch);
  CpuRunner runner(pool);
  FinishWhisperFeatures(runner, launch);
}

}  // namespace opwelld::spectral
