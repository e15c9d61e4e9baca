#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/operators/centring.hpp>
#include <sketchls/operators/checks.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/problem/terms.hpp>

namespace sketchls::detail {

/// A compensated sum of products (Ogita, Rump and Oishi, 2005).
class DoubleDouble {
 public:
  explicit DoubleDouble(double start) : sum_(start) {}

  void add_product(double a, double b) {
    const double product = std::fma(a, b, 0.0);  // a plain product could be contracted into the sums below
    const double sum = sum_ + product;
    const double effective_product = sum - sum_;
    error_ += std::fma(a, b, -product) + ((sum_ - (sum - effective_product)) + (product - effective_product));
    sum_ = sum;
  }

  [[nodiscard]] double value() const { return sum_ + error_; }

 private:
  double sum_;
  double error_ = 0;
};

/// Right-hand sides, weighted and centred.
template <FloatingScalar T>
struct Response {
  View<const T> B;  ///< The caller's own storage, or `storage`.
  VectorX<T> mean;
  std::shared_ptr<const MatrixX<T>> storage;
};

/// Reduces min Σ wᵢ|bᵢ − c − aᵢᵀx|², with optional weights and intercept c, to unweighted least squares on views.
template <FloatingScalar T>
class Regression {
 public:
  using Real = RealOf<T>;

  Regression(OperatorPtr<T> A, SharedReals<T> root_weights, bool intercept)
      : original_(std::move(A)),
        root_weights_(std::move(root_weights)),
        intercept_(intercept),
        design_(weight_and_centre(original_, "A")) {}

  /// A, weighted and centred.
  [[nodiscard]] const OperatorPtr<T>& matrix() const { return design_.A; }
  [[nodiscard]] bool has_intercept() const { return intercept_; }
  /// Whether products with the centred A keep most of their digits.
  [[nodiscard]] bool is_accurate() const { return design_.is_accurate; }
  /// Zero without an intercept, as is the total weight.
  [[nodiscard]] const VectorX<T>& column_means() const { return design_.mean; }
  [[nodiscard]] Real total_weight() const { return design_.total_weight; }
  [[nodiscard]] const SharedReals<T>& root_weights() const { return root_weights_; }

  /// Whether rows of small weight can fall below the rounding errors of rows of large weight.
  [[nodiscard]] bool has_stiff_weights() const { return compute_weight_ratio() > 1 / std::sqrt(epsilon<T>); }

  /// The largest weight divided by the smallest positive one, over all processes.
  [[nodiscard]] double compute_weight_ratio() const {
    const Team* team = original_->shape().team;
    if (!root_weights_ && team == nullptr) return 1;
    using Range = std::pair<Real, Real>;
    Range range{std::numeric_limits<Real>::max(), 0};
    const auto merge_range = [](Range& merged, Range part) {
      merged = {std::min(merged.first, part.first), std::max(merged.second, part.second)};
    };
    if (!root_weights_ && original_->rows() > 0) range = {1, 1};
    if (root_weights_) range = {find_min_positive(*root_weights_), find_max_abs_part(*root_weights_)};
    if (team != nullptr) {
      team->reduce(&range, sizeof(range), [&](void* local, const void* remote) {
        merge_range(*static_cast<Range*>(local), *static_cast<const Range*>(remote));
      });
    }
    const double root_ratio = range.second > 0 ? static_cast<double>(range.second) / range.first : 1;
    return root_ratio * root_ratio;
  }

  /// The same regression with every positive weight set to one. In exact arithmetic it has the same rank.
  [[nodiscard]] Regression make_unweighted() const {
    if (!root_weights_) return {original_, nullptr, intercept_};
    auto ones = std::make_shared<VectorX<Real>>(*root_weights_);
    for (Index i = 0; i < ones->size(); ++i) (*ones)[i] = (*ones)[i] > 0 ? 1 : 0;
    return {original_, std::move(ones), intercept_};
  }

  /// B, weighted and centred. Checks its size, but not that it is finite.
  [[nodiscard]] Response<T> make_response(View<const T> B) const {
    require_matching_rows(*matrix(), B);
    if (!intercept_ && !root_weights_) return {B, make_constant_vector<T>(B.cols, 0), nullptr};
    CentredOperator<T> centred = weight_and_centre(std::make_shared<DenseOperator<T>>(B, matrix()->shape().team), "b");
    const auto storage = std::make_shared<MatrixX<T>>(to_dense(*centred.A));
    return {view(*storage), std::move(centred.mean), storage};
  }

  /// The intercept for coefficients x and a right-hand side with mean `response_mean`. Its terms can cancel, so they
  /// are summed in twice the working precision.
  [[nodiscard]] T compute_intercept(const T* x, T response_mean) const {
    if (!intercept_) return response_mean;
    DoubleDouble real(std::real(response_mean));
    DoubleDouble imag(std::imag(response_mean));
    for (const VectorX<T>* part : {&design_.mean, &design_.mean_error}) {
      for (Index j = 0; j < part->size(); ++j) {
        const T mean = (*part)[j];
        real.add_product(-std::real(mean), std::real(x[j]));
        if constexpr (ComplexScalar<T>) {
          real.add_product(mean.imag(), x[j].imag());
          imag.add_product(-mean.real(), x[j].imag());
          imag.add_product(-mean.imag(), x[j].real());
        }
      }
    }
    const Real components[] = {static_cast<Real>(real.value()), static_cast<Real>(imag.value())};
    T c;
    std::copy_n(components, reals_per_scalar<T>, as_reals(&c));
    return c;
  }

 private:
  [[nodiscard]] CentredOperator<T> weight_and_centre(OperatorPtr<T> A, std::string_view name) const {
    if (intercept_) return centre_columns(A, root_weights_, name);
    const Index n = A->cols();
    return {apply_row_weights(std::move(A), root_weights_), make_constant_vector<T>(n, 0)};
  }

  OperatorPtr<T> original_;
  SharedReals<T> root_weights_;
  bool intercept_;
  CentredOperator<T> design_;
};

}  // namespace sketchls::detail
