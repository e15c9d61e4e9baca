#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>

#include <sketchls/core/concepts.hpp>
#include <sketchls/precondition/sketch.hpp>
#include <sketchls/problem/problem.hpp>
#include <sketchls/sketches/sjlt.hpp>
#include <sketchls/sketches/sketch.hpp>
#include <sketchls/solvers/ihs/options.hpp>

namespace sketchls::detail {

/// The caller's sketch, with its type erased.
template <FloatingScalar T>
struct UserSketch {
  /// Computes S·[A B], with the seed advanced by `draw_index`.
  std::function<MatrixX<T>(const Operator<T>& A, View<const T> B, Seed draw_index)> apply;
  Index rows = 0;
  bool can_reseed = false;
  std::optional<Distortion> distortion_bounds{};
};

template <FloatingScalar T, SketchOf<T> Sketch>
SKETCHLS_NOINLINE UserSketch<T> make_user_sketch(const Sketch& S) {
  constexpr bool can_reseed = requires { S.reseeded(S.seed()); };
  const auto apply = [&S](const Operator<T>& A, View<const T> B, [[maybe_unused]] Seed draw_index) {
    if constexpr (can_reseed) {
      if (draw_index > 0) return apply_sketch(S.reseeded(S.seed() + draw_index), A, B);
    }
    return apply_sketch(S, A, B);
  };
  UserSketch<T> user_sketch{apply, static_cast<Index>(S.rows()), can_reseed};
  if constexpr (HasDistortion<Sketch>) user_sketch.distortion_bounds = S.distortion();
  return user_sketch;
}

/// The sketches that approximate the working matrix in one run: the caller's while its distortion is acceptable, then
/// an SJLT, then A itself. Ridge rows are known exactly, so they are appended to SA instead of being sketched.
template <FloatingScalar T>
class SketchSequence {
 public:
  using Real = RealOf<T>;

  /// Determines the scaling of `problem`. It and `user_sketch` must outlive this object. Throws if A is not finite.
  SketchSequence(Problem<T>& problem, const UserSketch<T>& user_sketch, StepRule rule)
      : A_(problem.matrix()),
        user_sketch_(user_sketch),
        rule_(rule),
        rows_(user_sketch_.rows),
        norms_(problem.equilibrate()) {}

  [[nodiscard]] const VectorX<Real>& column_norms() const { return norms_; }
  [[nodiscard]] bool is_replaced() const { return kind_ != SketchKind::User; }
  [[nodiscard]] bool is_exact() const { return kind_ == SketchKind::Exact; }

  /// The heavy-ball momentum β. The step length is (1 − β)².
  [[nodiscard]] double compute_momentum() const {
    return is_exact() ? 0 : static_cast<double>(A_->cols()) / static_cast<double>(rows_);
  }

  /// The next S·[A B], or nothing if A itself must be used.
  std::optional<MatrixX<T>> draw_sketch(View<const T> B) {
    B = B.middle_rows(0, A_.data()->rows());
    for (; !is_exact(); replace_sketch()) {
      const Seed draw_index = draw_count_++;
      MatrixX<T> sketched = is_replaced() ? apply_sketch(SJLT<T>(rows_, replacement_seed + draw_index), *A_.data(), B)
                                          : user_sketch_.apply(*A_.data(), B, draw_index);
      if (!calibrate_scale(sketched)) continue;
      append_ridge_rows(sketched, A_.damping());
      return sketched;
    }
    return std::nullopt;
  }

  /// Whether to keep the sketch after a step z with `ratio` = ‖SAz‖²/‖Az‖².
  [[nodiscard]] bool is_distortion_acceptable(double ratio) const {
    constexpr double margin = 1.1;  // bounds from a few validation matrices underestimate the family's range
    if (is_exact()) return true;
    if (has_distortion_bounds() &&
        (ratio < user_sketch_.distortion_bounds->low / margin || ratio > user_sketch_.distortion_bounds->high * margin))
      return false;
    return ratio >= 1 / max_distortion && ratio <= max_distortion;
  }

  /// Switches to a sketch large enough for the step rule. Returns false if A itself is already in use.
  bool replace_sketch() {
    if (is_exact()) return false;
    const bool uses_line_search = has_line_search(rule_);
    rows_ = std::max({rows_, (uses_line_search ? 4 : 24) * A_->cols(), Index{uses_line_search ? 32 : 256}});
    kind_ = is_replaced() || rows_ >= A_.data()->shape().whole().rows ? SketchKind::Exact : SketchKind::Random;
    return true;
  }

 private:
  enum class SketchKind : std::uint8_t { User, Random, Exact };
  static constexpr double max_distortion = 1e3;  // a random sketch of 1.1n rows stays within it
  static constexpr Seed replacement_seed = ~default_seed;

  [[nodiscard]] bool has_distortion_bounds() const { return !is_replaced() && user_sketch_.distortion_bounds; }

  /// Rescales `sketched` to match A's column norms. With the unit step, or a sketch that declares distortion bounds,
  /// the scale is kept instead, and the result is false if it inflates a column by more than `max_distortion`.
  bool calibrate_scale(MatrixX<T>& sketched) const {
    if (rule_ == StepRule::Unit || has_distortion_bounds())
      return compute_max_product(compute_checked_magnitudes(DenseOperator<T>(view(sketched)), "the sketch"),
                                 compute_reciprocals(norms_)) <= max_distortion;
    normalise_sketch(sketched, norms_, A_.damping());
    return true;
  }

  const WorkingMatrix<T>& A_;
  const UserSketch<T>& user_sketch_;
  StepRule rule_;
  Index rows_;
  VectorX<Real> norms_;
  SketchKind kind_ = SketchKind::User;
  Seed draw_count_ = 0;
};

}  // namespace sketchls::detail
