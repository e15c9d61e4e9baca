#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/factor/quadratic_model.hpp>
#include <sketchls/iterate/backward_error.hpp>
#include <sketchls/iterate/proximal_gradient.hpp>
#include <sketchls/kernels/level1.hpp>
#include <sketchls/problem/working_matrix.hpp>

namespace sketchls::detail {

/// The column norms and rank cutoffs of A, for an active-set method.
template <RealScalar Real>
struct ColumnScales {
  VectorX<Real> norms;          ///< Zero for a column that is no more than rounding error.
  VectorX<Real> inverse_norms;  ///< Of the norms, or zero.
  VectorX<Real> cutoffs;        ///< A combination z of unit columns is a null vector if ‖Az‖ ≤ ‖cutoffs∘z‖.
  double max_reference_norm = std::numeric_limits<double>::infinity();  ///< From `WorkingMatrix`.

  ColumnScales() = default;

  /// Each column's rounding errors are relative to its error scale.
  ColumnScales(const VectorX<Real>& column_norms, const VectorX<Real>& error_scale, double cutoff)
      : norms(column_norms), inverse_norms(column_norms), cutoffs(column_norms) {
    for (Index j = 0; j < norms.size(); ++j) {
      if (!(norms[j] > cutoff * error_scale[j])) norms[j] = 0;
      inverse_norms[j] = norms[j] > 0 ? 1 / norms[j] : 0;
      cutoffs[j] = cutoff * error_scale[j] * inverse_norms[j];
    }
  }
};

/// The `ColumnScales` of A, whose column norms are `norms`.
template <RealScalar T>
ColumnScales<DoubleFor<T>> make_column_scales(const WorkingMatrix<T>& A, const VectorX<T>& norms) {
  ColumnScales<DoubleFor<T>> scales(norms.template cast<double>(), A.compute_error_scale(norms).template cast<double>(),
                                    A.null_cutoff());
  scales.max_reference_norm = A.max_reference_norm();
  return scales;
}

/// An iterate within its bounds.
template <RealScalar Real>
struct BoxPoint : Iterate<Real> {
  VectorX<Real> lower;
  VectorX<Real> upper;

  /// The projection of v onto the box.
  [[nodiscard]] VectorX<Real> project(const VectorX<Real>& v) const { return v.cwiseMax(lower).cwiseMin(upper); }

  /// 1 for each entry of v that is strictly between its bounds, and 0 for the others.
  [[nodiscard]] VectorX<Real> find_interior_mask(const VectorX<Real>& v) const {
    return (v.array() > lower.array() && v.array() < upper.array()).template cast<Real>();
  }
};

/// The magnitude of a negative gradient entry g, or 0 if x is on the bound that g points towards.
inline double compute_projected_gradient(double x, double g, double lower, double upper) {
  return (g > 0 ? x < upper : x > lower) ? std::abs(g) : 0;
}

/// The norms in the backward error of `point`, for unit columns and with the projected gradient as g. Only active
/// columns count in the norm of A: those whose coefficient is nonzero, or has a nonzero projected gradient.
template <RealScalar Real>
ErrorNorms compute_error_norms(const BoxPoint<Real>& point, const ColumnScales<Real>& scales, double b_norm) {
  double squared_g_norm = 0;
  double squared_x_norm = 0;
  double active_count = 0;
  for (Index j = 0; j < point.x.size(); ++j) {
    const double g =
        compute_projected_gradient(point.x[j], point.g[j], point.lower[j], point.upper[j]) * scales.inverse_norms[j];
    const double x = point.x[j] * scales.norms[j];
    squared_g_norm += g * g;
    squared_x_norm += x * x;
    active_count += g > 0 || x != 0 ? 1 : 0;
  }
  return {std::clamp(std::sqrt(active_count), 1.0, scales.max_reference_norm), b_norm, std::sqrt(squared_x_norm),
          std::sqrt(point.squared_residual), std::sqrt(squared_g_norm)};
}

/// Minimises ½sᵀHs − gᵀs over the steps s that keep x + s within its bounds, by the active-set method of Lawson and
/// Hanson with the two-sided bounds of Stark and Parker. Variables are freed in batches, which double while most of
/// them stay free, so an easy problem takes O(log n) gradients. The factor carries over from call to call.
template <RealScalar Real>
class ActiveSet {
 public:
  using Vector = VectorX<Real>;

  /// The result of a step. The gradient norms are those of the projected gradient, for unit columns.
  struct Outcome {
    double decrement;                ///< √(gᵀs), which is at least ‖As‖. The objective fell by at most its square.
    double gradient_norm;            ///< Above rounding error only if the model could not resolve some columns.
    double dependent_gradient_norm;  ///< Over the columns that depend on the free ones.
  };

  ActiveSet(std::unique_ptr<QuadraticModel<Real>> model, Index n)
      : model_(std::move(model)), h_(n), s_(n), lower_(n), upper_(n), g_(n), y_(n), d_(n), u_(n), state_(n) {}

  [[nodiscard]] QuadraticModel<Real>& model() { return *model_; }

  /// The gradient that the last step started from, and that step, for unit columns.
  [[nodiscard]] const Vector& gradient() const { return h_; }
  [[nodiscard]] const Vector& last_step() const { return s_; }

  /// Adds the step to x, which satisfies its bounds exactly. `rounding_error_bound` is the error of a gradient entry
  /// for a unit column.
  Outcome step(BoxPoint<Real>& point, const ColumnScales<Real>& scales, double rounding_error_bound) {
    Vector& x = point.x;
    for (Index j = 0; j < x.size(); ++j) {
      h_[j] = point.g[j] * scales.inverse_norms[j];
      lower_[j] = scales.norms[j] > 0 ? (point.lower[j] - x[j]) * scales.norms[j] : 0;
      upper_[j] = scales.norms[j] > 0 ? (point.upper[j] - x[j]) * scales.norms[j] : 0;
    }
    minimise_model(rounding_error_bound);
    double squared_norms[] = {0, 0};
    for (Index j = 0; j < x.size(); ++j) {
      const double projected_gradient =
          state_[j] == State::Free ? 0 : compute_projected_gradient(s_[j], g_[j], lower_[j], upper_[j]);
      squared_norms[state_[j] == State::Dependent ? 1 : 0] += projected_gradient * projected_gradient;
      if (s_[j] == 0) continue;
      x[j] = std::clamp(x[j] + s_[j] * scales.inverse_norms[j], point.lower[j], point.upper[j]);
      if (s_[j] == lower_[j]) x[j] = point.lower[j];
      if (s_[j] == upper_[j]) x[j] = point.upper[j];
    }
    return {std::sqrt(std::abs(h_.dot(s_))), std::sqrt(squared_norms[0]), std::sqrt(squared_norms[1])};
  }

 private:
  /// A variable that is not free keeps its value: on a bound, or anywhere if its column depends on the free ones.
  enum class State : std::uint8_t { Fixed, Free, Dependent };

  static constexpr Index small_problem_limit = 8;       // up to this size, all violators are freed at once
  static constexpr Index max_rounds_per_variable = 10;  // Lawson and Hanson allow 3

  void minimise_model(double rounding_error_bound) {
    free_interior_variables();
    double model_error = minimise_on_face() ? model_->compute_gradient(h_, s_, g_) : 0;
    Index batch_size = s_.size() <= small_problem_limit ? s_.size() : 1;
    for (Index round = 0; round < max_rounds_per_variable * (s_.size() + 10) &&
                          choose_violators(batch_size, rounding_error_bound + model_error);
         ++round) {
      const Index initial_size = factor().size();
      add_entering_columns(true);
      const Index extended_size = factor().size();
      if (minimise_on_face()) {
        model_error = model_->compute_gradient(h_, s_, g_);
        if (factor().size() < extended_size) std::ranges::replace(state_, State::Dependent, State::Fixed);
      } else if (entering_indices_.size() == 1 && state_[entering_indices_[0]] == State::Fixed) {
        if (!model_->decides_rank()) break;
        state_[entering_indices_[0]] = State::Dependent;
      }
      const Index count = std::ssize(entering_indices_);
      batch_size = 4 * (factor().size() - initial_size) >= 3 * count ? 2 * count : std::max<Index>(count / 2, 1);
    }
  }

  [[nodiscard]] const UpdatedFactor<Real>& factor() const { return model_->factor(); }

  [[nodiscard]] double compute_violation(Index j) const {
    return state_[j] == State::Fixed ? compute_projected_gradient(s_[j], g_[j], lower_[j], upper_[j]) : 0;
  }

  /// Starts at s = 0, with the variables free that lie strictly between their bounds.
  void free_interior_variables() {
    const auto is_interior = [&](Index j) { return lower_[j] < 0 && upper_[j] > 0; };
    s_.setZero();
    g_ = h_;
    if (8 * std::ranges::count_if(factor().active_indices(), is_interior) < 7 * factor().size()) model_->clear();
    for (Index p = factor().size() - 1; p >= 0; --p) {
      if (!is_interior(factor().active_indices()[p])) model_->remove_column(p);
    }
    std::ranges::fill(state_, State::Fixed);
    for (const Index j : factor().active_indices()) state_[j] = State::Free;
    entering_indices_.clear();
    for (Index j = 0; j < s_.size(); ++j) {
      if (is_interior(j) && state_[j] == State::Fixed) entering_indices_.push_back(j);
    }
    add_entering_columns(false);
  }

  /// Selects up to `count` variables whose optimality violation exceeds `threshold`, largest first. Returns whether
  /// there are any.
  bool choose_violators(Index count, double threshold) {
    entering_indices_.clear();
    for (Index j = 0; j < s_.size(); ++j) {
      if (compute_violation(j) > threshold) entering_indices_.push_back(j);
    }
    count = std::min(count, std::ssize(entering_indices_));
    std::ranges::partial_sort(entering_indices_, entering_indices_.begin() + count, {},
                              [&](Index j) { return std::pair(-std::abs(g_[j]), j); });
    entering_indices_.resize(count);
    return count > 0;
  }

  /// Frees the entering variables that are independent, and sets y = R⁻ᵀg. At the minimum on a face, the gradient of
  /// the variables that were already free is only rounding error.
  void add_entering_columns(bool at_minimum) {
    const Index initial_size = factor().size();
    model_->add_columns(entering_indices_);
    for (Index p = 0; p < factor().size(); ++p) {
      const Index j = factor().active_indices()[p];
      state_[j] = State::Free;
      y_[p] = at_minimum && p < initial_size ? 0 : g_[j];
    }
    factor().solve_triangle(y_.data(), true);
  }

  /// Takes Newton steps d = R⁻¹y, fixing the variables that reach a bound, until a full step is feasible. Returns
  /// whether s changed.
  bool minimise_on_face() {
    const std::vector<Index>& free_indices = factor().active_indices();
    for (bool has_moved = false;;) {
      const Index k = factor().size();
      d_.head(k) = y_.head(k);
      factor().solve_triangle(d_.data(), false);
      double step_length = 1;
      Index crossing_count = 0;
      for (Index p = 0; p < k; ++p) {
        const double max_step = compute_step_to_bound(p);
        step_length = std::min(step_length, max_step);
        crossing_count += max_step < 1 ? 1 : 0;
      }
      if (crossing_count < 2 || !run_projected_search(step_length)) y_.head(k) *= 1 - step_length;
      for (Index p = 0; p < k; ++p) {
        const Real next = project_step(p, step_length);
        has_moved = has_moved || next != s_[free_indices[p]];
        s_[free_indices[p]] = next;
      }
      if (crossing_count == 0) return has_moved;
      for (Index p = k - 1; p >= 0; --p) {
        if (compute_step_to_bound(p) == 0) fix_variable(p);
      }
    }
  }

  /// Searches for a step beyond `step_length`, the distance to the first bound, whose projection onto the box decreases
  /// the objective further. On success, updates `step_length` and y. A step z decreases it by yᵀRz − ½‖Rz‖².
  bool run_projected_search(double& step_length) {
    constexpr double min_step_length = 1.0 / 16;
    const Index k = factor().size();
    const double objective_decrease = y_.head(k).squaredNorm() * step_length * (1 - step_length / 2);
    for (double t = 1; t > step_length && t >= min_step_length && step_length > 0; t /= 4) {
      u_.head(k).setZero();
      for (Index p = 0; p < k; ++p) {
        axpy(project_step(p, t) - s_[factor().active_indices()[p]], factor().triangle().block(0, p, p + 1, 1), u_);
      }
      if (!(u_.head(k).dot(y_.head(k) - u_.head(k) / 2) > objective_decrease)) continue;
      y_.head(k) -= u_.head(k);
      step_length = t;
      return true;
    }
    return false;
  }

  [[nodiscard]] Real get_blocking_bound(Index p) const {
    return (d_[p] > 0 ? upper_ : lower_)[factor().active_indices()[p]];
  }

  /// In multiples of d, for the free variable at index p of the factor.
  [[nodiscard]] double compute_step_to_bound(Index p) const {
    return d_[p] != 0 ? (get_blocking_bound(p) - s_[factor().active_indices()[p]]) / d_[p] : 1;
  }

  [[nodiscard]] Real project_step(Index p, double step_length) const {
    const Index j = factor().active_indices()[p];
    if (d_[p] != 0 && compute_step_to_bound(p) <= step_length) return get_blocking_bound(p);
    return std::clamp<Real>(s_[j] + step_length * d_[p], lower_[j], upper_[j]);
  }

  void fix_variable(Index p) {
    state_[factor().active_indices()[p]] = State::Fixed;
    for (const Givens<Real> rotation : model_->remove_column(p)) {
      rotation.apply(y_[p], y_[p + 1]);
      ++p;
    }
  }

  std::unique_ptr<QuadraticModel<Real>> model_;
  Vector h_;
  Vector s_;
  Vector lower_;  ///< Of s
  Vector upper_;
  Vector g_;  ///< h − Hs at the last minimum on a face
  Vector y_;  ///< R⁻ᵀ(h − Hs) on the free variables
  Vector d_;
  Vector u_;
  std::vector<State> state_;
  std::vector<Index> entering_indices_;
};

}  // namespace sketchls::detail
