#include "kernels/ops/spectral/tables.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

namespace opwelld::spectral {
namespace {

// Slaney's scale is linear up to here, and then rises by 27 for each factor of 6.4.
constexpr double kKneeHertz = 1000, kKneeMel = 15;
double MelsPerLog() { return 27 / std::log(6.4); }

double HertzOf(double mel, MelScale scale) {
  if (scale == MelScale::kHtk) return 700 * std::expm1(mel / 1127);
  return mel < kKneeMel ? mel * kKneeHertz / kKneeMel
                        : kKneeHertz * std::exp((mel - kKneeMel) / MelsPerLog());
}

// TensorFlow's triangles are straight on the HTK scale, and Slaney's are straight in hertz.
MelFilters FiltersOf(const Triangles& triangles, int64_t bands, int64_t bins) {
  const MelScale scale = triangles.scale;
  const double lowest = MelOf(triangles.lower_hertz, scale);
  const double step =
      (MelOf(triangles.upper_hertz, scale) - lowest) / static_cast<double>(bands + 1);
  const auto edge_mel = [&](int64_t edge) { return lowest + step * static_cast<double>(edge); };
  const auto edge_hertz = [&](int64_t edge) { return HertzOf(edge_mel(edge), scale); };
  const auto edge_place = [&](int64_t edge) {
    return scale == MelScale::kHtk ? edge_mel(edge) : edge_hertz(edge);
  };
  const auto bin_place = [&](int64_t bin) {
    const double hertz = triangles.sample_rate / 2 * bin / (bins - 1);
    return scale == MelScale::kHtk ? MelOf(hertz, scale) : hertz;
  };

  MelFilters filters;
  int32_t first = 1;
  for (int64_t band = 0; band < bands; ++band) {
    const double begin = edge_place(band), peak = edge_place(band + 1), end = edge_place(band + 2);
    const double height =
        triangles.norm == MelNorm::kSlaney ? 2 / (edge_hertz(band + 2) - edge_hertz(band)) : 1;
    while (first < bins && bin_place(first) <= begin) ++first;
    int32_t bin = first;
    for (; bin < bins && bin_place(bin) < end; ++bin) {
      const double at = bin_place(bin);
      filters.weights.push_back(height *
                                std::min((at - begin) / (peak - begin), (end - at) / (end - peak)));
    }
    filters.spans.insert(filters.spans.end(), {first, bin - first});
  }
  return filters;
}

// TensorFlow's periodic windows, which are symmetric if their length is odd.
double WindowAt(const TableSettings& settings, int64_t j) {
  const std::vector<double>& weights = settings.window_weights;
  const double weight = weights[weights.size() == 1 ? 0 : j];
  if (settings.window == Window::kRectangular || settings.frame_length == 1) return weight;
  const double level = settings.window == Window::kHann ? 0.5 : 0.54;
  const auto period = static_cast<double>(settings.frame_length - settings.frame_length % 2);
  return weight * (level - (1 - level) * std::cos(2 * std::numbers::pi * j / period));
}

// Appends Tables::bin_starts and Tables::uses.
void AppendUses(const std::vector<Band>& bands, int64_t bins, ParamBlock& tables) {
  const auto for_each_weight = [&](const auto& visit) {
    for (int32_t band = 0; band + 1 < std::ssize(bands); ++band) {
      for (int32_t i = bands[band].first_weight; i < bands[band + 1].first_weight; ++i) {
        visit(bands[band].first_bin + i - bands[band].first_weight, BinUse{band, i});
      }
    }
  };
  std::vector<int32_t> starts(bins + 1);
  for_each_weight([&](int32_t bin, BinUse /*use*/) { ++starts[bin + 1]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (const int32_t start : starts) tables.Append(start);
  std::vector<BinUse> uses(starts.back());
  for_each_weight([&](int32_t bin, BinUse use) { uses[starts[bin]++] = use; });
  for (const BinUse use : uses) tables.Append(use);
}

struct Key {
  bool is_double, fused, for_gradient;
  int64_t fft_length, bands;
  TableSettings settings;

  bool operator==(const Key&) const = default;
};

struct Made {
  ParamBlock tables;
  int mel_weights = 0;
};

template <class Real>
Made MakeTables(const Key& key) {
  const TableSettings& settings = key.settings;
  ParamBlock tables;
  for (int64_t k = 0; key.fused && k < key.fft_length; ++k) {
    const double angle = -2 * std::numbers::pi * k / key.fft_length;
    tables.Append(
        Complex<Real>{static_cast<Real>(std::cos(angle)), static_cast<Real>(std::sin(angle))});
  }
  for (int64_t j = 0; j < std::min(settings.frame_length, key.fft_length); ++j) {
    tables.Append(static_cast<Real>(WindowAt(settings, j)));
  }
  if (key.bands == 0) return {std::move(tables)};

  const int64_t bins = key.fft_length / 2 + 1;
  const MelFilters filters = settings.filters.spans.empty()
                                 ? FiltersOf(settings.triangles, key.bands, bins)
                                 : settings.filters;
  for (const double weight : filters.weights) tables.Append(static_cast<Real>(weight));
  std::vector<Band> bands(key.bands + 1);
  for (int64_t i = 0; i < key.bands; ++i) {
    bands[i].first_bin = filters.spans[2 * i];
    bands[i + 1].first_weight = bands[i].first_weight + filters.spans[2 * i + 1];
  }
  for (const Band band : bands) tables.Append(band);
  if (key.for_gradient) AppendUses(bands, bins, tables);
  return {std::move(tables), static_cast<int>(filters.weights.size())};
}

}  // namespace

double MelOf(double hertz, MelScale scale) {
  if (scale == MelScale::kHtk) return 1127 * std::log1p(hertz / 700);
  return hertz < kKneeHertz ? hertz * kKneeMel / kKneeHertz
                            : kKneeMel + MelsPerLog() * std::log(hertz / kKneeHertz);
}

absl::StatusOr<Plan> PlanWithTables(const PlanRequest& request, Draft draft,
                                    TableSettings settings) {
  Key key{IsDouble(request.input.dtype) || settings.always_double,
          draft.fused,
          draft.op == Op::kLogMelGradient,
          draft.lengths.back(),
          draft.recipe.mel.bands,
          std::move(settings)};
  // Clips of different lengths are planned one by one, and all want the same tables.
  thread_local Key last_key{};
  thread_local Made last;
  if (!(key == last_key)) {
    last = key.is_double ? MakeTables<double>(key) : MakeTables<float>(key);
    last_key = std::move(key);
  }
  draft.recipe.mel.weights = last.mel_weights;
  OPWELL_ASSIGN_OR_RETURN(Plan plan, PlanOf(request.input, draft));
  OPWELL_RETURN_IF_ERROR(CheckUndividedWork(request, plan.work));
  plan.params.AppendBytes(last.tables.data(), last.tables.bytes());
  return plan;
}

}  // namespace opwelld::spectral
