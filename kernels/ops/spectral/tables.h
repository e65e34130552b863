// The windows and mel filters of the ops that work on frames.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/ops/spectral/planning.h"

namespace opwelld::spectral {

enum class Window { kHann, kHamming, kRectangular };
enum class MelScale { kHtk, kSlaney };
enum class MelNorm { kNone, kSlaney };

// Each band's first bin and number of bins, and then all their weights, band by band.
struct MelFilters {
  std::vector<int32_t> spans;
  std::vector<double> weights;

  bool operator==(const MelFilters&) const = default;
};

struct Triangles {
  double sample_rate = 0, lower_hertz = 0, upper_hertz = 0;
  MelScale scale = MelScale::kHtk;
  MelNorm norm = MelNorm::kNone;

  bool operator==(const Triangles&) const = default;
};

// What the tables depend on, beside the draft.
struct TableSettings {
  int64_t frame_length = 0;
  Window window = Window::kHann;
  std::vector<double> window_weights = {1};
  // Used if the caller has given no filters.
  Triangles triangles;
  MelFilters filters;
  // For a kernel that computes in double, whatever the input's dtype.
  bool always_double = false;

  bool operator==(const TableSettings&) const = default;
};

double MelOf(double hertz, MelScale scale);

// As PlanOf, with the tables after the recipe.
absl::StatusOr<Plan> PlanWithTables(const PlanRequest& request, Draft draft,
                                    TableSettings settings);

}  // namespace opwelld::spectral
