#include "kernels/ops/spline/fit.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <vector>

#include "common/status.h"
#include "kernels/ops/spline/radial.h"

namespace opwelld::spline {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Table = Eigen::Map<Matrix>;

// The long loops take this many rows or columns at a time, and check between them whether the
// result is still wanted.
constexpr int kBlock = 32;

// The projection onto the directions in which no centre is further than `error` from the mean. It
// is exactly zero if there are none.
Matrix UnexploredDirections(Matrix centred, double error) {
  const Eigen::Index axes = centred.cols();
  Matrix flat = Matrix::Identity(axes, axes);
  for (Eigen::Index axis = 0; axis < axes; ++axis) {
    Eigen::Index furthest = 0;
    const double distance = centred.rowwise().norm().maxCoeff(&furthest);
    if (!(distance > error)) return flat;
    const Eigen::RowVectorXd along = centred.row(furthest) / distance;
    for (auto row : centred.rowwise()) row -= row.dot(along) * along;
    for (Eigen::Index row = 0; row < axes; ++row) flat.row(row) -= along(row) * along;
  }
  return Matrix::Zero(axes, axes);
}

absl::Status FillRadialBlock(const Model& model, const FitOptions& options, const Table& centres,
                             const HostContext& context, Matrix& system) {
  const double regularization = std::max(options.regularization, 0.0);
  for (int i = 0; i < model.centres; ++i) {
    if (i % kBlock == 0) OPWELL_RETURN_IF_ERROR(context.CheckWanted());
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

// An LU factorization with partial pivoting, in place. Eigen's own cannot be stopped. Row i was
// exchanged with row exchanges[i]. A singular system leaves a zero on the diagonal.
absl::Status Factorize(const HostContext& context, Matrix& system, std::vector<int>& exchanges) {
  const auto size = static_cast<int>(system.rows());
  for (int first = 0; first < size; first += kBlock) {
    OPWELL_RETURN_IF_ERROR(context.CheckWanted());
    const int width = std::min(kBlock, size - first), end = first + width, rest = size - end;
    for (int k = first; k < end; ++k) {
      int offset = 0;
      const double pivot = system.col(k).tail(size - k).cwiseAbs().maxCoeff(&offset);
      exchanges.push_back(k + offset);
      if (pivot == 0) return absl::OkStatus();
      system.row(k).swap(system.row(k + offset));
      for (int row = k + 1; row < size; ++row) {
        const double factor = system(row, k) /= system(k, k);
        for (int j = k + 1; j < end; ++j) system(row, j) -= factor * system(k, j);
      }
    }
    if (rest == 0) break;
    auto right = system.block(first, end, width, rest);
    system.block(first, first, width, width).triangularView<Eigen::UnitLower>().solveInPlace(right);
    system.bottomRightCorner(rest, rest).noalias() -= system.block(end, first, rest, width) * right;
  }
  return absl::OkStatus();
}

}  // namespace

int64_t FitScratchBytes(const Model& model) {
  // Beside the system: copies of the centres, a block of columns, and what Eigen packs for
  // products.
  const int64_t terms = model.terms();
  return terms * (terms + int64_t{4} * model.axes + std::min<int64_t>(terms, 512) + kBlock) *
         int64_t{sizeof(double)};
}

absl::Status Fit(const Model& model, const FitOptions& options, std::span<double> tables,
                 const HostContext& context) {
  const int n = model.centres, d = model.axes, terms = model.terms();
  const Table centres(tables.data(), n, d);
  Table coefficients(tables.data() + model.coefficients_at(), terms, model.channels);
  if (!centres.allFinite()) return Invalid(options.name, " hold a NaN or an infinity");

  // The system is solved with its blocks scaled alike, and the linear part about the centres' mean.
  Matrix mean = centres.colwise().mean();
  Matrix centred = centres.rowwise() - mean.row(0);
  // Centres on one line, or in one plane, leave the slope across it free. The system holds that
  // slope at zero. Trading the constant for it then gives the solution of least norm.
  const Matrix flat =
      UnexploredDirections(centred, 8 * options.rounding * centres.cwiseAbs().maxCoeff());
  const Matrix offset = mean * flat;
  const double shrink = 1 / (1 + offset.squaredNorm());
  const bool is_flat = !flat.isZero(0);
  if (is_flat) {
    mean -= offset;
    centred -= centred * flat;
  }
  Matrix system = Matrix::Zero(terms, terms);
  OPWELL_RETURN_IF_ERROR(FillRadialBlock(model, options, centres, context, system));
  const double largest = system.cwiseAbs().maxCoeff();
  const double scale = largest > 0 ? 1 / std::sqrt(largest) : 1;
  const double spread = centred.cwiseAbs().maxCoeff();
  const double axis_scale = 1 / (scale * (spread > 0 ? spread : 1));
  system *= scale * scale;
  system.block(0, n, n, d) = centred * (scale * axis_scale);
  system.block(0, n + d, n, 1).setOnes();
  system.bottomLeftCorner(d + 1, n) = system.topRightCorner(n, d + 1).transpose().eval();
  system.block(n, n, d, d) = flat;

  std::vector<int> exchanges;
  OPWELL_RETURN_IF_ERROR(Factorize(context, system, exchanges));
  const Matrix pivots = system.diagonal();
  if (!pivots.allFinite() || (pivots.array() == 0).any()) {
    return Invalid(options.name, " are singular at order ", model.order);
  }
  const auto solve = [&](Matrix block) {
    if (is_flat) {
      const Matrix slopes = block.middleRows(n, d);
      block.row(n + d) = (block.row(n + d) + Matrix(offset * slopes)) * shrink;
      block.middleRows(n, d) -= Matrix(flat * slopes);
    }
    block.topRows(n) *= scale;
    for (int axis = 0; axis < d; ++axis) {
      block.row(n + axis) = (block.row(n + axis) - mean(axis) * block.row(n + d)) * axis_scale;
    }
    block.row(n + d) /= scale;
    for (int row = 0; row < terms; ++row) block.row(row).swap(block.row(exchanges[row]));
    system.triangularView<Eigen::UnitLower>().solveInPlace(block);
    system.triangularView<Eigen::Upper>().solveInPlace(block);
    block.topRows(n) *= scale;
    block.row(n + d) /= scale;
    for (int axis = 0; axis < d; ++axis) {
      block.row(n + axis) *= axis_scale;
      block.row(n + d) -= mean(axis) * block.row(n + axis);
    }
    if (is_flat) {
      block.row(n + d) *= shrink;
      for (int axis = 0; axis < d; ++axis) block.row(n + axis) += offset(axis) * block.row(n + d);
    }
    return block;
  };
  const auto solve_in_place = [&](Table& table) {
    for (int64_t first = 0; first < table.cols(); first += kBlock) {
      OPWELL_RETURN_IF_ERROR(context.CheckWanted());
      auto columns = table.middleCols(first, std::min<int64_t>(kBlock, table.cols() - first));
      columns = solve(columns);
    }
    return absl::OkStatus();
  };
  coefficients.bottomRows(d + 1).setZero();
  OPWELL_RETURN_IF_ERROR(solve_in_place(coefficients));
  if (std::ssize(tables) <= model.inverse_at()) return absl::OkStatus();
  Table inverse(tables.data() + model.inverse_at(), terms, terms);
  inverse.setIdentity();
  return solve_in_place(inverse);
}

}  // namespace opwelld::spline
