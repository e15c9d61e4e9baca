#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/solvers/covariance/standard_errors.hpp>
#include <sketchls/solvers/stream/stream_factor.hpp>

namespace sketchls::detail {

/// A stream cannot verify null vectors against A, so its rank cutoff must exceed the rounding errors of the factor. The
/// default is that of `lstsq` times this.
inline constexpr double stream_cutoff_factor = rank_band_upper;

/// A `StreamFactor` split into the means and the triangular factor of the weighted and centred [A b].
template <FloatingScalar T>
struct CentredFactor {
  using Real = RealOf<T>;

  /// Unless there is a ridge to compare them with, the weights keep the scale at which they are stored.
  CentredFactor(const StreamFactor<T>& factor, bool has_ridge)
      : omitted_root_scale(has_ridge ? 1 : factor.get_root_scale()),
        shift_norms(make_constant_vector<Real>(factor.cols(), 0)) {
    const Index n = factor.cols();
    const Index first = factor.has_intercept() ? 1 : 0;
    const double scale = has_ridge ? factor.get_root_scale() : 1;
    const MatrixX<T> augmented = factor.compute_factor();
    R = copy_to_matrix<T>(view(augmented).block(first, first, n + 1, n + 1));
    multiply_entries(R, static_cast<Real>(scale));
    root_weight = factor.get_stored_weights().root_norm * scale;
    underflow_norms = factor.get_column_scale().segment(first, n);
    for (Real& norm : underflow_norms) norm = static_cast<Real>(min_reflected_norm() * scale / norm);
    if (first == 0 || augmented(0, 0) == T{0}) return;
    // With the ones as the first column, the first row of the factor holds the means of the shifted columns.
    means.resize(n + 1);
    for (Index j = 0; j <= n; ++j) means[j] = factor.get_shift()[j + 1] + augmented(0, j + 1) / augmented(0, 0);
    for (Index j = 0; j < n; ++j) shift_norms[j] = static_cast<Real>(std::abs(augmented(0, j + 1)) * scale);
    ones_norm = static_cast<Real>(std::abs(augmented(0, 0)) * scale);
  }

  [[nodiscard]] Index cols() const { return R.cols() - 1; }
  [[nodiscard]] View<const T> A() const { return view(R).middle_cols(0, cols()); }
  [[nodiscard]] View<const T> b() const { return view(R).col(cols()); }

  /// The norm of column j of R, at any scale of the data.
  [[nodiscard]] double compute_column_norm(Index j) const {
    const Real scale = compute_scale_factor(find_max_abs_part(&R(0, j), j + 1));
    return compute_norm(view(R).block(0, j, j + 1, 1), make_constant_vector<Real>(j + 1, scale).data()) / scale;
  }

  /// `make_reflector` treats a shorter vector as zero.
  static double min_reflected_norm() { return std::sqrt(std::numeric_limits<Real>::min() / epsilon<T>); }

  MatrixX<T> R;
  double omitted_root_scale;      ///< R times this is the factor for the true weights.
  double root_weight = 0;         ///< √Σwᵢ.
  VectorX<T> means;               ///< Of [A b]; empty without an intercept or without rows.
  Real ones_norm = 0;             ///< The norm of the weighted, and perhaps sketched, ones; 0 if `means` is empty.
  VectorX<Real> shift_norms;      ///< The norm that centring removed from each shifted column.
  VectorX<Real> underflow_norms;  ///< The error that underflow can have caused in each column.
};

/// Solves the least squares problem of a `CentredFactor`, which must outlive it.
template <FloatingScalar T>
class FactorSolver {
 public:
  using Real = RealOf<T>;

  struct Options {
    double ridge = 0;
    double rank_tolerance = 0;  ///< 0 for the default.
    Index row_length = 0;       ///< Sets the default rank cutoff.
    /// As `ColumnOffsets::max_mean_ratio`: a limit on each column's |mean| over its standard deviation. Empty for none.
    VectorX<Real> max_mean_ratios{};
  };

  FactorSolver(const CentredFactor<T>& factor, const Options& options)
      : factor_(&factor),
        solver_(make_problem(factor, options), {.appended_rhs_count = 1, .first_method = Method::TallQR}),
        fit_(solver_.solve({})) {}

  [[nodiscard]] Index get_rank() const { return fit_.rank; }
  [[nodiscard]] double get_cutoff() const { return solver_.problem().matrix().null_cutoff(); }
  /// At the scale of the factor.
  [[nodiscard]] double get_residual_norm() const { return fit_.residual_norm[0]; }
  /// R⁺Y, for a Y of `get_rank()` rows: the change in x that errors Y in the factor's right-hand side cause.
  [[nodiscard]] MatrixX<T> apply_inverse(MatrixX<T> Y) const { return solver_.apply_factor(std::move(Y)); }

  void add_standard_errors(double degrees_of_freedom) {
    const Index mean_count = factor_->ones_norm > 0 ? factor_->cols() : 0;
    const Estimates<T> estimates(solver_.problem(), {}, factor_->means.head(mean_count), factor_->ones_norm);
    fill_standard_errors(solver_, estimates, degrees_of_freedom, fit_);
  }

  [[nodiscard]] Result<T> get_result() const {
    Result<T> result = fit_.column(0);
    result.residual_norm = static_cast<Real>(result.residual_norm * factor_->omitted_root_scale);
    if (factor_->means.size() == 0) return result;
    result.intercept = factor_->means[factor_->cols()];
    for (Index j = 0; j < factor_->cols(); ++j) result.intercept -= factor_->means[j] * result.x[j];
    return result;
  }

 private:
  static Problem<T> make_problem(const CentredFactor<T>& factor, const Options& options) {
    const double cutoff_factor = options.rank_tolerance > 0 ? 1 : stream_cutoff_factor;
    const double cutoff = options.rank_tolerance > 0
                              ? options.rank_tolerance
                              : cutoff_factor * compute_default_null_cutoff<T>(options.row_length);
    // A column has the rounding errors of the data, which are relative to its mean and need only the cutoff of
    // `lstsq`, and those of the factorisation, which are relative to the shifted column.
    ColumnOffsets<Real> offsets{make_constant_vector<Real>(factor.ones_norm > 0 ? factor.cols() : 0, 0),
                                factor.ones_norm};
    for (Index j = 0; j < offsets.means.size(); ++j) {
      double mean = std::abs(factor.means[j]);
      if (options.max_mean_ratios.size() > 0)
        mean = std::min(mean, options.max_mean_ratios[j] * (factor.compute_column_norm(j) / factor.ones_norm));
      offsets.means[j] = offsets.clamp_mean_magnitude(mean / cutoff_factor + factor.shift_norms[j] / factor.ones_norm);
    }
    return {std::make_shared<DenseOperator<T>>(factor.A()),
            factor.b(),
            {.ridge = options.ridge, .rank_tolerance = cutoff},
            std::move(offsets)};
  }

  const CentredFactor<T>* factor_;
  LeastSquares<T> solver_;
  MatrixResult<T> fit_;
};

}  // namespace sketchls::detail
