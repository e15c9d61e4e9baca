#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include <sketchls/factor/sparse/bordered_factor.hpp>
#include <sketchls/factor/sparse/cgls.hpp>
#include <sketchls/factor/sparse/explicit_null_space.hpp>
#include <sketchls/factor/sparse/implicit_null_space.hpp>
#include <sketchls/krylov/preconditioner.hpp>

namespace sketchls::detail {

/// The preconditioner of a sparse Cholesky or QR factor, which reveals the rank and the null space of A.
template <FloatingScalar T>
class ExactFactor final : public Preconditioner<T> {
 public:
  ExactFactor(const std::shared_ptr<const SparseSystem<T>>& system,
              const std::shared_ptr<const SparseAnalysis>& analysis, VectorX<double> norms,
              const FactorSettings<T>& settings, Poll should_stop)
      : Preconditioner<T>(std::move(norms)),
        factor_(system, analysis, settings, should_stop),
        uses_qr_(settings.uses_qr),
        min_allowed_ratio_(settings.rule.relative) {}
  ExactFactor(const ExactFactor&) = delete;
  ExactFactor& operator=(const ExactFactor&) = delete;

  [[nodiscard]] Index rank() const {
    return this->cols() - std::ranges::count(factor_.system().inverse_error_scale, 0.0) - nullity_;
  }

  [[nodiscard]] bool is_complete() const { return factor_.sparse_factor().is_complete(); }
  [[nodiscard]] bool uses_qr() const { return uses_qr_; }

  /// R⁻¹QᴴB, for the right-hand sides of a QR factorisation. It ignores dense rows and the border.
  [[nodiscard]] MatrixX<T> compute_basic_solution() const {
    MatrixX<T> Y = factor_.sparse_factor().get_transformed_rhs();
    factor_.sparse_factor().solve_backward(factor_.analysis().root(), view(Y));
    return convert_from_factor_order(Y);
  }

  [[nodiscard]] MatrixX<T> solve(MatrixX<T> Y) const override {
    factor_.solve(view(Y));
    if (equilibrated_null_space_) equilibrated_null_space_->project_ordered(view(Y).middle_rows(0, factor_.cols()));
    return convert_from_factor_order(Y);
  }

  [[nodiscard]] MatrixX<T> solve_adjoint(MatrixX<T> G) const override {
    MatrixX<T> Y = make_uninitialised_matrix<T>(factor_.cols() + factor_.border_size(), G.cols());
    if (factor_.cols() > this->cols()) set_zero(view(Y).middle_rows(factor_.analysis().position.back(), 1));
    factor_.for_each_column(this->cols(), G.cols(),
                            [&](Index j, Index k, double scale, Index c) { Y(k, c) = G(j, c) * scale; });
    if (equilibrated_null_space_) equilibrated_null_space_->project_ordered(view(Y).middle_rows(0, factor_.cols()));
    factor_.solve_adjoint(view(Y));
    return Y;
  }

  void project_out_null_space(MatrixX<T>& X) const override { project_out(X, false); }
  void project_gradient_onto_row_space(MatrixX<T>& G) const override { project_out(G, true); }
  [[nodiscard]] bool is_spectral() const override { return true; }

  /// The squared norm is the minimum over h of ‖Mᴴ(g − damping∘h)‖² + ‖h‖², and any h gives an upper bound. damping∘h
  /// must lie in the range of Aᴴ, since Mᴴ ignores the dependent columns.
  [[nodiscard]] double estimate_damped_norm(const VectorX<T>& g, const VectorX<double>& damping,
                                            double tolerance) const override {
    constexpr int max_steps = 12;
    const Index n = this->cols();
    const Index size = factor_.cols() + factor_.border_size();
    const auto stack_residual = [&](MatrixX<T> top, const MatrixX<T>& bottom) {
      top = solve_adjoint(std::move(top));
      MatrixX<T> stacked(size + n, 1);
      copy_block<T>(view(top), view(stacked).middle_rows(0, size));
      copy_block<T>(view(bottom), view(stacked).middle_rows(size, n));
      return stacked;
    };
    const VectorX<double> inverse_damping = compute_reciprocals(damping);
    const auto apply = [&](MatrixX<T> h) {
      scale_rows(view(h), damping.data(), {});
      project_gradient_onto_row_space(h);
      MatrixX<T> damped = h;
      scale_rows(view(h), inverse_damping.data(), {});
      return stack_residual(std::move(damped), h);
    };
    const auto apply_adjoint = [&](const MatrixX<T>& r) {
      MatrixX<T> h = solve(copy_to_matrix<T>(view(r).middle_rows(0, size)));
      for (Index j = 0; j < n; ++j) h(j, 0) += inverse_damping[j] * r(size + j, 0);
      project_out_null_space(h);
      scale_rows(view(h), damping.data(), {});
      return h;
    };
    MatrixX<T> r = stack_residual(copy_to_matrix<T>(view(g)), make_zero_matrix<T>(n, 1));
    if (is_finite(tolerance)) {
      run_cgls<T>(r, apply, apply_adjoint, max_steps,
                  [&](double norm, double gradient_norm) { return norm <= tolerance || 2 * gradient_norm < norm; });
    }
    return compute_norm(r);
  }

  /// Whether every retained pivot exceeds its rounding error. If the smallest is ambiguous, iterative refinement must
  /// reduce the factor's smallest singular vector, which it cannot do for a null vector.
  [[nodiscard]] bool has_reliable_pivots() const {
    const auto max_term_count = static_cast<double>(factor_.system().rows.rows + factor_.cols());
    const double error_bound = std::clamp(10 * max_term_count, 1e5, 1e8) * epsilon<T>;
    if (factor_.sparse_factor().min_pivot_ratio() >
        (uses_qr_ ? std::pow(std::min(error_bound, 1e-10), 2) : error_bound))
      return true;

    MatrixX<T> x = make_random_matrix<T>(factor_.cols(), 1);
    factor_.apply_inverse_gram(x);
    const double initial_norm = compute_norm(x);
    for (int step = 0; step < (uses_qr_ ? 5 : 3); ++step) {
      factor_.apply_refinement_step(x);
      if (compute_norm(x) <= 1e-5 * initial_norm) return true;
    }
    return false;
  }

  /// Whether retained pivots come close to the threshold below which they are dropped.
  [[nodiscard]] bool is_gapless() const { return factor_.sparse_factor().min_pivot_ratio() <= 16 * min_allowed_ratio_; }

  /// Whether the singular values decay through that threshold in so many directions that a basis of them is neither
  /// well conditioned nor small.
  [[nodiscard]] bool is_basis_intractable() {
    constexpr Index max_gapless_count = 64;
    return is_gapless() && std::ssize(get_dropped_pivots()) > max_gapless_count &&
           NullVectorSearch<T>(factor_).count_entries() >
               8 * static_cast<double>(factor_.analysis().factor_entry_count);
  }

  /// Tests the vectors of the dropped pivots on A. Those that are not null go to the border. Returns false if that
  /// would take more than `available_entries`, or more than `max_work` in the unit of `SparseAnalysis::work`.
  bool determine_rank(double available_entries, double max_work, bool needs_null_space, Poll should_stop) {
    const SparseAnalysis& analysis = factor_.analysis();
    if (get_dropped_pivots().empty()) return true;
    // Each ambiguous vector needs a few dense columns, products and solves. Some of the work is quadratic in their
    // number.
    constexpr double work_per_entry = 400;
    const auto size = static_cast<double>(factor_.system().rows.rows + 2 * factor_.cols());
    const auto entry_count = static_cast<double>(analysis.factor_entry_count);
    const auto max_ambiguous_count = static_cast<Index>(std::min(
        {available_entries / (2 * size), std::sqrt(std::max(2e10, 2 * analysis.work()) / size),
         max_work / (work_per_entry * (entry_count + static_cast<double>(factor_.system().rows.nonzeros())))}));
    const auto implicit = std::make_shared<ImplicitNullSpace<T>>(factor_, analysis.order);
    if (!needs_null_space && implicit->is_clearly_null(should_stop)) {
      nullity_ = implicit->get_nullity();
      return true;
    }
    NullVectorSearch<T> search(factor_);
    bool is_determined = false;
    if (search.count_entries() <= std::min(available_entries, std::max(0x1p25, 4 * entry_count))) {
      const auto nested = std::make_shared<NestedNullSpace<T>>(factor_.system(), analysis.order);
      null_space_ = nested;
      is_determined = search.run(*nested, max_ambiguous_count, should_stop);
      if (is_determined && uses_qr_ && has_weak_pivot() && nested->get_nullity() > 0)
        equilibrated_null_space_ = nested->make_equilibrated();
    } else {
      null_space_ = implicit;
      is_determined = implicit->determine_rank(max_ambiguous_count, should_stop);
    }
    nullity_ = null_space_->get_nullity();
    return is_determined;
  }

  /// For a factor with damping δ: Hutchinson's estimate of the trace of δ²(AᴴA + δ²)⁻¹, which counts the singular
  /// values below δ.
  void estimate_rank(double damping) {
    MatrixX<T> Z = make_random_signs<T>(factor_.cols(), packet_width);
    double trace = 0;
    for (const double norm : factor_.apply_inverse_gram(Z)) trace += std::pow(damping * norm, 2) / packet_width;
    nullity_ = std::clamp<Index>(std::lround(trace) - (this->cols() - rank()), 0, rank());
  }

 private:
  /// Columns are dropped in the order of the factor, so those that remain can be far worse conditioned than A.
  [[nodiscard]] bool has_weak_pivot() const { return factor_.sparse_factor().min_pivot_ratio() < 1e-4; }

  [[nodiscard]] auto get_dropped_pivots() const {
    return factor_.sparse_factor().get_dropped_pivots(factor_.analysis().root());
  }

  [[nodiscard]] MatrixX<T> convert_from_factor_order(const MatrixX<T>& Y) const {
    MatrixX<T> X = make_uninitialised_matrix<T>(this->cols(), Y.cols());
    factor_.for_each_column(this->cols(), Y.cols(),
                            [&](Index j, Index k, double scale, Index c) { X(j, c) = Y(k, c) * scale; });
    return X;
  }

  void project_out(MatrixX<T>& X, bool is_gradient) const {
    this->clear_zero_columns(X);
    if (null_space_) null_space_->project_out(X, is_gradient);
  }

  BorderedFactor<T> factor_;
  bool uses_qr_;
  double min_allowed_ratio_;
  Index nullity_ = 0;                                        ///< Apart from zero columns.
  std::shared_ptr<const NullSpaceProjector<T>> null_space_;  ///< Null if no projection is needed.
  /// Set if QR has a weak pivot. M then ends with this projection, which gives it the singular values of A⁺, so that
  /// it does not magnify the rounding errors of a gradient along the null space.
  std::unique_ptr<const NestedNullSpace<T>> equilibrated_null_space_;
};

}  // namespace sketchls::detail
