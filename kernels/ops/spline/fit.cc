#include "kernels/ops/spline/fit.h"

#include <Eigen/LU>
#include <algorithm>
#include <cmath>

#include "common/status.h"
#include "kernels/ops/spline/radial.h"

namespace opwelld::spline {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Table = Eigen::Map<Matrix>;
using opwell::Invalid;

// Centres that leave a direction unexplored do not settle the linear part.
bool IsFlat(const Matrix& centred, double error) {
  const Eigen::FullPivLU<Matrix> lu(centred);
  return !(lu.matrixLU().diagonal().cwiseAbs().minCoeff() > error);
}

absl::Status FillRadialBlock(const Model& model, const FitOptions& options, const Table& centres,
                             Matrix& system) {
  const double regularization = std::max(options.regularization, 0.0);
  for (int i = 0; i < model.centres; ++i) {
    for (int j = 0; j < i; ++j) {
      const double r = SquaredDistance(centres.row(i), centres.row(j), model.axes);
      if (r == 0 && regularization == 0) {
        return Invalid(options.name, " are singular: points ", j, " and ", i,
                       " are the same; remove one, or give a regularization_weight");
      }
      system(i, j) = system(j, i) = Radial(model.order, r);
    }
    system(i, i) = Radial(model.order, 0.0) + regularization;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Fit(const Model& model, const FitOptions& options, std::span<double> tables) {
  const int n = model.centres, d = model.axes, terms = model.terms();
  const Table centres(tables.data(), n, d);
  Table coefficients(tables.data() + model.coefficients_at(), terms, model.channels);
  if (!centres.allFinite()) return Invalid(options.name, " hold a NaN or an infinity");

  // The system is solved with its blocks scaled alike, and the linear part about the centres' mean.
  const Matrix mean = centres.colwise().mean();
  const Matrix centred = centres.rowwise() - mean.row(0);
  if (IsFlat(centred, 4 * options.rounding * centres.cwiseAbs().maxCoeff())) {
    return Invalid(options.name, " are singular: they all lie ",
                   d == 1 ? "at one point" : (d == 2 ? "on one line" : "in one plane"));
  }
  Matrix system = Matrix::Zero(terms, terms);
  OPWELL_RETURN_IF_ERROR(FillRadialBlock(model, options, centres, system));
  const double largest = system.cwiseAbs().maxCoeff();
  const double scale = largest > 0 ? 1 / std::sqrt(largest) : 1;
  const double axis_scale = 1 / (scale * centred.cwiseAbs().maxCoeff());
  system *= scale * scale;
  system.block(0, n, n, d) = centred * (scale * axis_scale);
  system.block(0, n + d, n, 1).setOnes();
  system.bottomLeftCorner(d + 1, n) = system.topRightCorner(n, d + 1).transpose().eval();

  const Eigen::PartialPivLU<Eigen::Ref<Matrix>> lu(system);
  const Matrix pivots = lu.matrixLU().diagonal();
  if (!pivots.allFinite() || (pivots.array() == 0).any()) {
    return Invalid(options.name, " are singular at order ", model.order);
  }
  const auto solve_in_place = [&](Table& table) {
    Matrix scaled = table;
    scaled.topRows(n) *= scale;
    for (int axis = 0; axis < d; ++axis) {
      scaled.row(n + axis) = (scaled.row(n + axis) - mean(axis) * scaled.row(n + d)) * axis_scale;
    }
    scaled.row(n + d) /= scale;
    table = lu.solve(scaled);
    table.topRows(n) *= scale;
    table.row(n + d) /= scale;
    for (int axis = 0; axis < d; ++axis) {
      table.row(n + axis) *= axis_scale;
      table.row(n + d) -= mean(axis) * table.row(n + axis);
    }
  };
  coefficients.bottomRows(d + 1).setZero();
  solve_in_place(coefficients);
  if (std::ssize(tables) > model.inverse_at()) {
    Table inverse(tables.data() + model.inverse_at(), terms, terms);
    inverse.setIdentity();
    solve_in_place(inverse);
  }
  return absl::OkStatus();
}

}  // namespace opwelld::spline
