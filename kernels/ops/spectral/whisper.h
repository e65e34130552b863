// What follows the log-mel features in whisper_features. Only the frames that hold any of the clip
// are computed, and those after them are silence. The CPU leaves them in the item's scratch for the
// passes here, and a GPU finds their maximum as it stores them.
//
// The FFT is in double. Whisper keeps bands 80 dB below the loudest, and beside a pure tone a float
// FFT's rounding moves their features by 1e-4.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/core/passes.h"
#include "kernels/ops/spectral/params.h"

namespace opwelld::spectral {

inline constexpr char kWhisperKernelName[] = "whisper_features";
inline constexpr int kWhisperFrames = 3000;
// The log-mel value of silence, and how far below a clip's greatest value its floor lies.
inline constexpr float kSilence = -10, kWhisperRange = 8;

OPWELL_HOST_DEVICE float ScaledFeature(float log_mel) { return (log_mel + 4) / 4; }

// The largest of each group of values, or NaN if the group has one.
struct GroupMaxima {
  // This many rounds leave one value of a clip's features.
  static constexpr int kGroup = 128, kRounds = 3;

  const float* values;
  float* maxima;
  int count;

  OPWELL_HOST_DEVICE static int Count(const GroupMaxima& g) {
    return (g.count + kGroup - 1) / kGroup;
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const GroupMaxima&) { return kGroup; }
  OPWELL_HOST_DEVICE static void Apply(const GroupMaxima& g, int group) {
    const int begin = group * kGroup, end = begin + kGroup < g.count ? begin + kGroup : g.count;
    float most = g.values[begin];
    for (int i = begin + 1; i < end; ++i) {
      const float value = g.values[i];
      if (value > most || __builtin_isnan(value)) most = value;
    }
    g.maxima[group] = most;
  }
};

// The floats of scratch for `count` log-mel values: they, and then each round's maxima.
inline int64_t WhisperScratchFloats(int count) {
  int64_t total = count;
  for (int round = 0; round < GroupMaxima::kRounds; ++round) {
    count = GroupMaxima::Count({.count = count});
    total += count;
  }
  return total;
}

// Clamps, scales and transposes. A NaN spreads to the whole clip, as it does in Whisper.
struct ScaleFeatures {
  const float *log_mels, *maximum;
  float* features;
  int frames, bands;

  OPWELL_HOST_DEVICE static int Count(const ScaleFeatures& s) { return s.bands * kWhisperFrames; }
  OPWELL_HOST_DEVICE static void Apply(const ScaleFeatures& s, int i) {
    const int band = i / kWhisperFrames, frame = i % kWhisperFrames;
    const float value = frame < s.frames ? s.log_mels[frame * s.bands + band] : kSilence;
    const float least = *s.maximum - kWhisperRange;
    s.features[i] = ScaledFeature(value > least ? value : least);
  }
};

template <class Runner>
void FinishWhisperFeatures(Runner& runner, const Launch& launch) {
  std::vector<ScaleFeatures> clips = DescribeItems(launch, [](const Item& item) {
    const Recipe recipe = RecipeOf(item);
    return ScaleFeatures{static_cast<const float*>(item.scratch), nullptr,
                         static_cast<float*>(item.outputs[0].data), recipe.framing.frames,
                         recipe.mel.bands};
  });
  std::vector<GroupMaxima> rounds = DescribeItems(launch, [](const Item& item) {
    const Recipe recipe = RecipeOf(item);
    const int count = recipe.framing.frames * recipe.mel.bands;
    auto* values = static_cast<float*>(item.scratch);
    return GroupMaxima{values, values + count, count};
  });
  for (int round = 0; round < GroupMaxima::kRounds; ++round) {
    runner.template Run<GroupMaxima>(rounds);
    for (GroupMaxima& each : rounds) {
      const int count = GroupMaxima::Count(each);
      each = {each.maxima, each.maxima + count, count};
    }
  }
  for (int i = 0; i < launch.count; ++i) clips[i].maximum = rounds[i].values;
  runner.template Run<ScaleFeatures>(clips);
}

}  // namespace opwelld::spectral
