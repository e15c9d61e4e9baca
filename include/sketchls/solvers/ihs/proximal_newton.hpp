#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include <sketchls/core/concepts.hpp>
#include <sketchls/factor/gram_factor.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/solvers/ihs/sketch_sequence.hpp>
#include <sketchls/solvers/ihs/subproblem.hpp>

namespace sketchls::detail {

/// The Iterative Hessian Sketch with a regularizer h (Pilanci and Wainwright, 2016) is a proximal Newton method:
///   z = argmin ½zᵀHz − gᵀz + h(x + z),   x ← x + tz,   g ← g − t·AᵀAz,   with H = (SA)ᵀSA and g = Aᵀ(b − Ax).
/// The one product AᵀAz also gives the line search. The conjugate rule uses it for a BFGS update of H, which is
/// equivalent to conjugate gradients while x stays on one face, and needs no restart when the face changes.
template <RealScalar T>
class ProximalNewton {
 public:
  using Real = DoubleFor<T>;
  using Vector = VectorX<Real>;

  /// `column_norms` is zero for a numerically zero column of A, which is then excluded. `positive_norms` has a positive
  /// substitute for each zero.
  ProximalNewton(const Problem<T>& problem, SketchSequence<T>& sketches, const ProximalTerm<Real>& h,
                 const Vector& column_norms, const Vector& positive_norms, const IhsOptions<T>& options)
      : nonzero_mask_((column_norms.array() > 0).template cast<Real>()),
        A_(nonzero_mask_.minCoeff() > 0
               ? problem.matrix().pointer()
               : scale_columns<T>(problem.matrix().pointer(), nonzero_mask_.template cast<T>())),
        b_(problem.b()),
        sketches_(sketches),
        h_(h),
        options_(options),
        subproblem_(h),
        positive_norms_(positive_norms),
        min_shift_((positive_norms * compute_gram_threshold<T>(positive_norms.size(), Precision::Full)).cwiseAbs2()),
        shift_(min_shift_) {}

  [[nodiscard]] const Operator<T>& A() const { return *A_; }
  [[nodiscard]] const Iterate<Real>& point() const { return point_; }
  [[nodiscard]] MatrixX<Real> copy_sketched_hessian() const {
    MatrixX<Real> hessian = sketched_gram_;
    hessian.diagonal() -= shift_ - min_shift_;
    return hessian;
  }
  /// Whether x has the zeros and active bounds of the last subproblem's solution.
  [[nodiscard]] bool is_on_face() const { return is_on_face_; }

  /// One iteration, with the subproblem solved to `accuracy`. `prefer_full_step` skips the line search so that x ends
  /// exactly on the face. `gradient_error` bounds the gradient's rounding error for unit columns. Returns ‖SAz‖²/‖Az‖².
  double step(double accuracy, double gradient_error, bool prefer_full_step) {
    auto& [x, g, squared_residual] = point_;
    Vector target = subproblem_.minimise(H_, x, options_.step == StepRule::HeavyBall ? add_momentum(g) : g, accuracy);
    z_ = target - x;
    const VectorX<T> rounded = z_.template cast<T>();
    const Fused<T> product = normal_product<T>(*A_, view(rounded));
    const Vector AAz = product.G.col(0).template cast<Real>();
    hessian_z_ = AAz + shift_.cwiseProduct(z_);
    curvature_ = product.squared_norms[0] + z_.cwiseAbs2().dot(shift_);
    is_on_face_ = true;
    if (!(curvature_ > 0)) return 1;

    const double ratio = z_.dot(combine_columns(sketched_gram_, z_)) / curvature_;
    const bool should_search = (has_line_search(options_.step) || !sketches_.is_distortion_acceptable(ratio)) &&
                               !(prefer_full_step && ratio > min_full_step_ratio);
    const double t = should_search ? run_line_search(target) : 1;
    if (!should_search) x = std::move(target);
    squared_residual += t * (t * product.squared_norms[0] - 2 * g.dot(z_));
    g -= t * AAz;
    is_measured_ = false;
    if (options_.step == StepRule::Conjugate && !options_.fresh_sketch) update_bfgs();
    if (curvature_ > 2 * product.squared_norms[0] &&
        curvature_ <= gradient_error * z_.cwiseProduct(positive_norms_).norm())
      increase_shift();
    return ratio;
  }

  /// Moves to x, and recomputes the gradient and residual from A instead of the recurrence.
  void evaluate_at(Vector x) {
    if (is_measured_ && x == point_.x) return;
    const VectorX<T> rounded = x.template cast<T>();
    const Fused<T> fused = gradient<T>(*A_, view(rounded), b_);
    point_ = {std::move(x), fused.G.col(0).template cast<Real>(), fused.squared_norms[0]};
    is_measured_ = true;
  }

  /// Computes H from the next sketch.
  void draw_hessian() {
    const std::optional<MatrixX<T>> SA = sketches_.draw_sketch({});
    sketched_gram_ = (SA ? DenseOperator<T>(view(*SA)).gram() : A_->gram()).template cast<Real>();
    mirror_upper_triangle(view(sketched_gram_));
    if (nonzero_mask_.minCoeff() == 0)
      sketched_gram_ = nonzero_mask_.asDiagonal() * sketched_gram_ * nonzero_mask_.asDiagonal();
    sketched_gram_.diagonal() += shift_;
    H_ = sketched_gram_;
    subproblem_.invalidate_cache();
  }

  /// H ← H + yyᵀ/(yᵀz) − Hz(Hz)ᵀ/(zᵀHz) with y = AᵀAz, so that H agrees with AᵀA along the last step.
  void update_bfgs() {
    const Vector Hz = combine_columns(H_, z_);
    if (!(Hz.dot(z_) > 0 && curvature_ > 0)) return;
    const Vector added_vector = hessian_z_ / std::sqrt(curvature_);
    const Vector removed_vector = Hz / std::sqrt(Hz.dot(z_));
    for (Index j = 0; j < H_.cols(); ++j)
      H_.col(j) += added_vector[j] * added_vector - removed_vector[j] * removed_vector;
    subproblem_.invalidate_cache();
  }

 private:
  static constexpr double min_full_step_ratio = 0.1;  // below this ‖SAz‖²/‖Az‖², a full step would overshoot badly
  static constexpr double min_descent_length = 0.6;   // a full step descends if the optimal length exceeds 1/2

  /// In a null space of A only the shift limits the step, so the gradient's rounding error can cause large steps there,
  /// whose own rounding errors prevent the rest of x from converging. A larger shift damps them.
  void increase_shift() {
    constexpr double growth = 63;
    if (shift_[0] > std::sqrt(epsilon<T>) * positive_norms_[0] * positive_norms_[0]) return;
    const Vector increment = growth * shift_;
    shift_ += increment;
    sketched_gram_.diagonal() += increment;
    H_.diagonal() += increment;
    hessian_z_ += increment.cwiseProduct(z_);
    curvature_ += increment.dot(z_.cwiseAbs2());
    subproblem_.invalidate_cache();
  }

  /// The heavy-ball model is H/α, centred on x + β·(the previous update), with α = (1 − β)². Returns its gradient term.
  Vector add_momentum(const Vector& g) {
    const double beta = sketches_.compute_momentum();
    H_ = sketched_gram_ / std::pow(1 - beta, 2);
    return z_.size() > 0 ? Vector(g + beta * combine_columns(H_, z_)) : g;
  }

  /// Moves x along z, and returns the step length. As z minimises the model, the objective's directional derivative at
  /// length t ≤ 1 is at most t‖Az‖² − zᵀHz, with equality on one face. This needs no values of h, whose differences
  /// would cancel.
  double run_line_search(const Vector& target) {
    Vector& x = point_.x;
    const double l2 = h_.weights() != nullptr ? z_.cwiseAbs2().dot(h_.weights()->l2) : 0;
    const double optimal_length = (z_.dot(combine_columns(H_, z_)) + l2) / (curvature_ + l2);
    const std::optional<Face> face = h_.find_face(target);
    if (face && optimal_length > 0 && face->same_as(*h_.find_face(x)))
      return h_.find_face(x)->advance(x, z_, optimal_length);
    // Only the full step reaches new zeros and bounds exactly.
    is_on_face_ = !(optimal_length < (face ? min_descent_length : 1));
    const double t = is_on_face_ ? 1 : std::max(optimal_length, 0.0);
    for (Index j = 0; j < x.size(); ++j) x[j] = std::lerp(x[j], target[j], t);
    return t;
  }

  Vector nonzero_mask_;
  OperatorPtr<T> A_;
  View<const T> b_;
  SketchSequence<T>& sketches_;
  const ProximalTerm<Real>& h_;
  const IhsOptions<T>& options_;
  Subproblem<Real> subproblem_;
  Vector positive_norms_;
  Vector min_shift_;             ///< Added to the model's diagonal, which rounding could otherwise leave indefinite.
  Vector shift_;                 ///< `min_shift_`, or larger if A has a null space.
  MatrixX<Real> sketched_gram_;  ///< (SA)ᵀSA + shift
  MatrixX<Real> H_;
  Iterate<Real> point_;
  Vector z_;
  Vector hessian_z_;      ///< (AᵀA + shift)·z
  double curvature_ = 0;  ///< zᵀ(AᵀA + shift)·z
  bool is_measured_ = false;
  bool is_on_face_ = true;
};

}  // namespace sketchls::detail
