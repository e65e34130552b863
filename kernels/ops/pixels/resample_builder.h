// Building the family's plans, and fusing them.
#pragma once

#include <optional>
#include <utility>

#include "kernels/epilogue/fusion.h"
#include "kernels/ops/pixels/params.h"

namespace opwelld::pixels {

// ResampleParams on the host, which more steps can still be added to.
struct ResampleBuilder {
  Geometry geometry;
  EpilogueBuilder epilogue;
  // With Geometry::source_width, it tells whether the window is the whole source.
  int source_height;

  // The resampling that leaves `image` unchanged.
  explicit ResampleBuilder(const TensorSpec& image) : ResampleBuilder(EpilogueBuilder(image)) {}
  // The resampling that only applies `only`.
  explicit ResampleBuilder(const EpilogueBuilder& only);

  // Adds `next`, which is a single step. Returns false if one launch cannot do both.
  bool Append(const ResampleBuilder& next);

  bool IsFixedPoint() const;

  Plan ToPlan() const;
  // The same without Plan::fusible, and with room to append `more_bytes` to its params.
  Plan ToBarePlan(int64_t more_bytes = 0) const;
};

// The Fusible of all the family's plans. It absorbs crops and resizes as well as epilogues.
class ResampleStep : public Fusible {
 public:
  explicit ResampleStep(ResampleBuilder builder) : builder_(std::move(builder)) {}

  const ResampleBuilder& builder() const { return builder_; }

  const EpilogueBuilder* AsEpilogue() const override;
  std::optional<Plan> Absorb(const Plan& plan, const EpilogueBuilder& next) const override;
  std::optional<Plan> AbsorbResample(const ResampleBuilder& next) const;

 private:
  // The plan for `extended`, which is builder() with one more step.
  virtual Plan Replan(const ResampleBuilder& extended) const { return extended.ToPlan(); }

  ResampleBuilder builder_;
};

// OpDef::fuse for the family's ops.
std::optional<Plan> Fuse(const Plan& first, const Plan& second);

}  // namespace opwelld::pixels
