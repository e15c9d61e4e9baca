#pragma once

#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/function_ref.hpp>
#include <sketchls/kernels/cholesky.hpp>
#include <sketchls/kernels/triangular.hpp>
#include <sketchls/operators/scaled.hpp>
#include <sketchls/operators/submatrix.hpp>

namespace sketchls::detail {

/// The semismooth Newton method (Li, Sun and Toh, 2018) on the dual of min ½‖b − Ax‖² + ½Σ l2ⱼxⱼ² + h(x), for a
/// separable, piecewise linear h. Its systems are m×m however many coefficients are free. With the dual point r + δ,
/// the free set S, and x₀, r and g = Aᵀr those of the start:
///   x(δ) = primal(g + Aᵀδ),   F(δ) = δ + A(x(δ) − x₀),   (I + A_S·diag(l2)⁻¹·A_Sᵀ)·d = −F(δ),   δ ← δ + td.
template <RealScalar T>
class DualNewton {
 public:
  using Vector = VectorX<DoubleFor<T>>;
  using Map = FunctionRef<Vector(const Vector&)>;

  /// A must store its rows, and must not be distributed.
  explicit DualNewton(OperatorPtr<T> A) : A_(std::move(A)) {}

  /// `primal(v)` minimises ½Σ l2ⱼxⱼ² + h(x) − vᵀx. `classify_pieces(x)` gives the index of the linear piece of h that
  /// contains each xⱼ, or 0 at a kink or a bound. The minimiser is reached by a full step that changes no piece.
  [[nodiscard]] Vector find_minimiser(const Vector& x0, Vector g, const Vector& l2, Map primal, Map classify_pieces) {
    constexpr int max_steps = 100;
    Vector delta = Vector::Zero(A_->rows());
    Vector x = primal(g);
    for (int step = 0; step < max_steps; ++step) {
      const VectorX<T> change = (x - x0).template cast<T>();
      const Vector piece = classify_pieces(x);
      const VectorX<T> rounded_direction =
          solve_newton_system(piece, l2, -delta - multiply<T>(*A_, view(change)).template cast<double>());
      const Vector d = rounded_direction.template cast<double>();
      const Vector u = multiply_adjoint<T>(*A_, view(rounded_direction)).template cast<double>();
      const auto derivative = [&](double t) { return d.dot(delta + t * d) + u.dot(primal(g + t * u) - x0); };
      const bool has_same_pieces = classify_pieces(primal(g + u)) == piece;
      const double t = has_same_pieces ? 1 : find_root_in_unit_interval(derivative);
      delta += t * d;
      g += t * u;
      x = primal(g);
      if (has_same_pieces || !(t > 0)) break;
    }
    return x;
  }

 private:
  /// An approximate root in [0, 1] of an increasing f with f(0) < 0, by bisection; 1 if f(1) ≤ 0.
  static double find_root_in_unit_interval(FunctionRef<double(double)> f) {
    constexpr int max_bisections = 40;
    constexpr double relative_tolerance = 0.1;
    if (f(1) <= 0) return 1;
    double low = 0;
    double high = 1;
    for (int i = 0; i < max_bisections && high - low > relative_tolerance * low; ++i) {
      const double middle = (low + high) / 2;
      (f(middle) <= 0 ? low : high) = middle;
    }
    return low;
  }

  /// Solves the m×m system. It returns zero if that cannot be factored.
  VectorX<T> solve_newton_system(const Vector& piece, const Vector& l2, Vector rhs) {
    if (!transposed_) transposed_ = A_->transposed();
    std::vector<Index> free_indices;
    const auto weights = std::make_shared<VectorX<T>>(VectorX<T>::Zero(l2.size()));
    for (Index j = 0; j < l2.size(); ++j) {
      if (piece[j] == 0) continue;
      free_indices.push_back(j);
      (*weights)[j] = static_cast<T>(1 / std::sqrt(l2[j]));
    }
    const Scaled<T> rows(transposed_, weights, nullptr);
    MatrixX<double> R = Submatrix<T>(rows, Selection::from_list(free_indices), Selection::all(rhs.size()))
                            .compute_gram({}, Precision::Full);
    R.diagonal().array() += 1;
    if (!factor_cholesky<double>(view(R))) return VectorX<T>::Zero(rhs.size());
    for (const bool adjoint : {true, false}) solve_triangular<double>(view(R), view(rhs), adjoint);
    return rhs.template cast<T>();
  }

  OperatorPtr<T> A_;
  OperatorPtr<T> transposed_;
};

}  // namespace sketchls::detail
