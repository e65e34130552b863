#include <complex>
#include <vector>

#include "kernels/cpu/cpu_runner.h"
#include "kernels/cpu/fft.h"
#include "kernels/ops/spectral/planning.h"
#include "kernels/ops/spectral/run.h"
#include "kernels/ops/spectral/spectral.h"

namespace opwelld::spectral {
namespace {

class FftRunner : public CpuRunner {
 public:
  explicit FftRunner(ThreadPool& pool) : CpuRunner(pool), pool_(pool) {}

  void Transform(const std::vector<FftBatch>& batches) { RunFfts(pool_, batches); }

 private:
  ThreadPool& pool_;
};

void LogMelOfFrames(CpuRunner& runner, const Item& item, int begin, int end) {
  const Recipe recipe = RecipeOf(item);
  const Tables<float> tables = TablesOf<float>(runner, item, /*fused=*/true);
  const int length = recipe.fft.lengths.sizes[2], bands = recipe.mel.bands;
  const Frames<float> frames{static_cast<float*>(item.inputs[0].data), nullptr, tables.window,
                             recipe.framing};
  LineFft<float> fft(length);
  std::vector<float> frame(length), strengths(recipe.fft.bins());
  std::vector<std::complex<float>> spectrum(strengths.size());
  float* out = static_cast<float*>(item.outputs[0].data) + int64_t{begin} * bands;
  for (int line = begin; line < end; ++line) {
    for (int j = 0; j < length; ++j) frame[j] = frames.Sample(line, j);
    fft.FromReal(frame.data(), spectrum.data());
    for (size_t bin = 0; bin < spectrum.size(); ++bin) {
      strengths[bin] =
          Strength<float>({spectrum[bin].real(), spectrum[bin].imag()}, recipe.mel.squared);
    }
    for (int band = 0; band < bands; ++band) {
      *out++ = std::log(static_cast<float>(recipe.mel.log_offset) +
                        BandSum(tables, band, [&](int bin) { return strengths[bin]; }));
    }
  }
}

}  // namespace

void RunOnCpu(ThreadPool& pool, const Launch& launch) { RunPipeline(FftRunner(pool), launch); }

void RunFusedOnCpu(ThreadPool& pool, const Launch& launch) {
  CpuRunner runner(pool);
  pool.ForEachBand(
      launch.count,
      [&](int item) {
        const Recipe recipe = RecipeOf(launch.items[item]);
        return ThreadPool::Rows{recipe.rows.count * recipe.framing.frames,
                                8 * recipe.fft.lengths.volume()};
      },
      [&](int item, int begin, int end) {
        LogMelOfFrames(runner, launch.items[item], begin, end);
      });
}

}  // namespace opwelld::spectral
