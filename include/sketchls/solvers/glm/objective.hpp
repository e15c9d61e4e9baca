#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/operators/class_contrasts.hpp>
#include <sketchls/solvers/glm/design.hpp>
#include <sketchls/solvers/glm/erased_family.hpp>

namespace sketchls::detail {

/// A value of the parameters, with the sums of one pass.
template <RealScalar T>
struct GlmPoint {
  VectorX<DoubleFor<T>> z;  ///< Representable in T.
  VectorX<DoubleFor<T>> g;  ///< The negative gradient of `objective`.
  double loss = 0;          ///< Half the deviance.
  double objective = 0;     ///< The loss and half the penalty.
  double curvature_sum = 0;
  double squared_magnitude = 0;  ///< Σ hᵢηᵢ², with 1 added to a dimensionless η²: the scale of its rounding errors.

  [[nodiscard]] bool is_usable() const { return is_finite(objective + squared_magnitude) && all_finite(g); }
};

/// Half of what `glm` minimises, as a sum over observations. A row is one observation, except in a multinomial model.
/// There it has one for each class, whose indicator is a Poisson response with the class probability as its mean.
template <RealScalar T>
class GlmObjective {
 public:
  using Vector = VectorX<DoubleFor<T>>;

  /// A curvature is raised to this fraction of score²/(2·loss), which is the curvature of a quadratic loss. That bounds
  /// the Newton step of a row on which the loss is nearly linear. A line search raises it, as Levenberg's damping.
  static constexpr double min_curvature_floor = 1e-4;

  /// The vectors have an entry for each observation, except that `offset` may be empty. `class_count` is 1 unless the
  /// model is multinomial.
  GlmObjective(GlmDesign<T> row_design, Index class_count, ErasedFamily family, VectorX<T> y, VectorX<T> weights,
               VectorX<T> offset)
      : row_design_(std::move(row_design)),
        class_count_(class_count),
        family_(std::move(family)),
        y_(std::move(y)),
        weights_(std::move(weights)),
        offset_(std::move(offset)),
        design_(make_design(nullptr)),
        scores_(make_uninitialised_vector<T>(y_.size())),
        curvatures_(make_uninitialised_vector<T>(y_.size())) {
    sum_weights();
  }

  /// The map from the parameters to the predictors of the observations, and the user's A and options.
  [[nodiscard]] const GlmDesign<T>& design() const { return design_; }
  [[nodiscard]] const GlmDesign<T>& row_design() const { return row_design_; }
  [[nodiscard]] const ErasedFamily& family() const { return family_; }
  [[nodiscard]] const VectorX<T>& y() const { return y_; }
  [[nodiscard]] const VectorX<T>& weights() const { return weights_; }
  [[nodiscard]] const VectorX<T>& offset() const { return offset_; }
  /// The weighted derivatives of each observation, at the point that was evaluated last.
  [[nodiscard]] const VectorX<T>& scores() const { return scores_; }
  [[nodiscard]] const VectorX<T>& curvatures() const { return curvatures_; }
  [[nodiscard]] Index size() const { return y_.size(); }
  [[nodiscard]] Index get_class_count() const { return class_count_; }
  [[nodiscard]] bool is_multinomial() const { return class_count_ > 1; }
  /// Over all the processes.
  [[nodiscard]] double get_total_weight() const { return total_weight_; }

  /// `ErasedFamily::get_boundary_sign`, or 0 for an observation of weight 0.
  [[nodiscard]] int get_boundary_sign(Index i) const { return weights_[i] > 0 ? family_.get_boundary_sign(y_[i]) : 0; }

  [[nodiscard]] double get_curvature_floor() const { return curvature_floor_; }
  void set_curvature_floor(double fraction) { curvature_floor_ = fraction; }
  void set_family(ErasedFamily family) { family_ = std::move(family); }

  /// Gives the observations a weight of zero. In a multinomial model, their probabilities become zero.
  void exclude_observations(const std::vector<Index>& indices) {
    for (const Index i : indices) weights_[i] = 0;
    sum_weights();
  }

  /// The design whose Gram matrix under the weights `curvatures` is the Hessian.
  [[nodiscard]] GlmDesign<T> make_hessian_design(const VectorX<T>& curvatures) const {
    if (!is_multinomial()) return design_;
    const auto probabilities = std::make_shared<VectorX<T>>(curvatures);
    for (T* row = probabilities->data(); row < probabilities->data() + size(); row += class_count_) {
      const T sum = std::accumulate(row, row + class_count_, T{0});
      for (Index k = 0; k < class_count_ && sum > 0; ++k) row[k] /= sum;
    }
    return make_design(probabilities);
  }

  /// The design of the predictors that must tend to infinity to fit observations exactly. In a multinomial model they
  /// are relative to the observed class.
  [[nodiscard]] GlmDesign<T> make_margin_design() const {
    return is_multinomial() ? make_design(std::make_shared<VectorX<T>>(y_)) : design_;
  }

  /// Rounds z to T, and evaluates it in one pass.
  SKETCHLS_NOINLINE GlmPoint<T> evaluate(const Vector& z) {
    const Index n = design_.cols();
    const VectorX<T> rounded = z.template cast<T>();
    const auto visit = [&](Index first, View<T> Y, T* sums) {
      if (is_multinomial()) convert_to_log_probabilities(first, Y.rows, Y.data);
      GlmBlock block_sums[sum_count];
      for (GlmBlock& sum : block_sums) sum.setZero();
      for (Index i = 0; i < Y.rows; i += block_size)
        evaluate_block(first + i, std::min(block_size, Y.rows - i), rounded[n], Y.data + i, block_sums);
      for (Index k = 0; k < sum_count; ++k) sums[k] += static_cast<T>(block_sums[k].sum());
    };
    const SweepTotals<T> totals = design_.A->sweep({view(rounded).middle_rows(0, n), true, sum_count, visit});
    GlmPoint<T> point{rounded.template cast<double>(),
                      Vector(n + 1),
                      std::max<double>(totals.sums[0], 0),
                      0,
                      totals.sums[2],
                      totals.sums[3] + (family_.is_dimensionless() ? totals.sums[2] : 0)};
    point.objective = point.loss;
    for (Index j = 0; j < n; ++j) {
      const double penalty_derivative = design_.get_penalty(j) * point.z[j];
      point.g[j] = totals.G(j, 0) - penalty_derivative;
      point.objective += penalty_derivative * point.z[j] / 2;
    }
    point.g[n] = design_.intercept ? totals.sums[1] : 0;
    return point;
  }

  /// `curvatures()`, raised above zero where the loss decays exponentially, so that they keep the rank of A.
  [[nodiscard]] VectorX<T> compute_hessian_weights(const GlmPoint<T>& point) const {
    const double lower_bound = get_min_curvature(point);
    VectorX<T> result = make_uninitialised_vector<T>(size());
    parallel_ranges(size(), compute_grain_size(4), [&](Index first, Index count) {
      for (Index i = first; i < first + count; ++i) result[i] = get_hessian_weight(i, lower_bound);
    });
    return result;
  }

  /// The smallest and the largest ratio of `compute_hessian_weights` to `reference`, over all the processes.
  [[nodiscard]] std::pair<double, double> compare_hessian_weights(const GlmPoint<T>& point,
                                                                  const VectorX<T>& reference) const {
    const double lower_bound = get_min_curvature(point);
    double min_ratio = 1;
    double max_ratio = 1;
    for (Index i = 0; i < size(); ++i) {
      const double weight = get_hessian_weight(i, lower_bound);
      if (weight < min_ratio * reference[i]) min_ratio = weight / reference[i];
      if (weight > max_ratio * reference[i]) max_ratio = weight / reference[i];
    }
    return {-find_max_across(design_.get_team(), -min_ratio), find_max_across(design_.get_team(), max_ratio)};
  }

  /// The predictors of z, with the offset, in one pass.
  [[nodiscard]] VectorX<T> compute_predictors(const Vector& z) const {
    const VectorX<T> rounded = z.template cast<T>();
    VectorX<T> predictors = design_.multiply_parameters(view(rounded));
    if (offset_.size() > 0) axpy(1, offset_, predictors);
    return predictors;
  }

  /// The first `count` entries at `source` as a block, padded with `padding`.
  static GlmBlock load_block(const T* source, Index count, double padding) {
    GlmBlock block;
    if (count == block_size) {
      for (Index i = 0; i < block_size; ++i) block[i] = source[i];
    } else {
      std::fill(std::copy_n(source, count, block.data()), block.data() + block_size, padding);
    }
    return block;
  }

  static constexpr Index block_size = GlmBlock::SizeAtCompileTime;

 private:
  using Block = std::conditional_t<RealScalar<T>, GlmBlock, void>;  // dependent, so that it is compiled only if used
  static constexpr Index sum_count = 4;

  [[nodiscard]] GlmDesign<T> make_design(std::shared_ptr<const VectorX<T>> reference) const {
    if (!is_multinomial()) return row_design_;
    GlmDesign<T> design = row_design_;
    design.A = std::make_shared<ClassContrasts<T>>(row_design_.A, class_count_, design.intercept, std::move(reference));
    design.intercept = false;
    design.penalty_factors = VectorX<T>(design.cols());
    for (Index j = 0; j < design.cols(); ++j) {
      const Index column = j % (row_design_.cols() + 1);
      design.penalty_factors[j] = column == row_design_.cols()             ? 0
                                  : row_design_.penalty_factors.size() > 0 ? row_design_.penalty_factors[column]
                                                                           : 1;
    }
    return design;
  }

  void sum_weights() {
    total_weight_ = weights_.template cast<double>().sum();
    has_zero_weights_ = count_positive(weights_) < size();
    sum_across(design_.get_team(), &total_weight_, 1);
  }

  [[nodiscard]] double get_min_curvature(const GlmPoint<T>& point) const {
    return epsilon<T> * std::clamp(total_weight_ > 0 ? point.curvature_sum / total_weight_ : 1, 1e-20, 1.0);
  }

  [[nodiscard]] T get_hessian_weight(Index i, double lower_bound) const {
    const auto minimum = static_cast<T>(lower_bound * weights_[i]);
    return curvatures_[i] < minimum && get_boundary_sign(i) != 0 ? minimum : curvatures_[i];
  }

  /// Subtracts from the predictors of each row the logarithm of the sum of their exponentials.
  void convert_to_log_probabilities(Index first, Index count, T* eta) const {
    constexpr T excluded_predictor = -1000;
    const T* const weights = weights_.data() + first;
    for (Index row = 0; row < count; row += class_count_) {
      T max_predictor = std::numeric_limits<T>::lowest();
      for (Index i = row; i < row + class_count_; ++i)
        max_predictor = weights[i] > 0 ? std::max(max_predictor, eta[i]) : max_predictor;
      for (Index i = row; i < row + class_count_; ++i)
        eta[i] = weights[i] > 0 ? eta[i] - max_predictor : excluded_predictor;
    }
    const Buffer<double> exponentials(round_up(count, block_size));
    for (Index i = 0; i < count; i += block_size) {
      const Block values = compute_exp<Block>(load_block(eta + i, std::min(block_size, count - i), 0));
      std::copy_n(values.data(), block_size, exponentials.data() + i);
    }
    for (Index row = 0; row < count; row += class_count_) {
      const auto log_sum = static_cast<T>(
          std::log(std::accumulate(exponentials.data() + row, exponentials.data() + row + class_count_, 0.0)));
      for (Index i = row; i < row + class_count_; ++i) eta[i] -= log_sum;
    }
  }

  /// Replaces `count` entries of Ax in `panel` by their scores, and adds to the loss, Σs, Σh and Σhη² in `sums`.
  void evaluate_block(Index first, Index count, double intercept, T* panel, Block* sums) {
    constexpr double loss_error = epsilon<double>;
    const Block weights = load_block(weights_.data() + first, count, 0);
    Block eta = load_block(panel, count, panel[0]);
    eta += intercept;
    if (offset_.size() > 0) eta += load_block(offset_.data() + first, count, offset_[first]);
    for (Index i = 0; i < block_size && has_zero_weights_; ++i) eta[i] = weights[i] > 0 ? eta[i] : 0;  // no overflow
    const GlmTerms terms = family_.evaluate(load_block(y_.data() + first, count, y_[first]), eta);
    const Block& loss = terms.loss;
    const Block& score = terms.score;
    // The loss of a nearly exact fit cancels, so a bound on its rounding error is added.
    const Block loss_bound = loss.abs() + loss_error * terms.curvature + std::numeric_limits<double>::min();
    const Block weighted_score = weights * score;
    const Block weighted_curvature =
        weights * (curvature_floor_ / 2 * score * (score / loss_bound)).max(terms.curvature);
    sums[0] += weights * loss;
    sums[1] += weighted_score;
    sums[2] += weighted_curvature;
    sums[3] += weighted_curvature * eta.square();
    store_block(weighted_score, count, panel);
    store_block(weighted_score, count, scores_.data() + first);
    store_block(weighted_curvature, count, curvatures_.data() + first);
  }

  static void store_block(const Block& block, Index count, T* destination) {
    if (count == block_size) {
      Eigen::Map<Eigen::Array<T, block_size, 1>>{destination} = block.template cast<T>();
    } else {
      for (Index i = 0; i < count; ++i) destination[i] = static_cast<T>(block[i]);
    }
  }

  GlmDesign<T> row_design_;
  Index class_count_;
  ErasedFamily family_;
  VectorX<T> y_;
  VectorX<T> weights_;
  VectorX<T> offset_;
  GlmDesign<T> design_;
  VectorX<T> scores_;
  VectorX<T> curvatures_;
  double total_weight_ = 0;
  double curvature_floor_ = min_curvature_floor;
  bool has_zero_weights_ = false;
};

}  // namespace sketchls::detail
