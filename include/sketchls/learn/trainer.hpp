#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/core/parallel.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/learn/losses.hpp>
#include <sketchls/learn/options.hpp>
#include <sketchls/learn/positions.hpp>
#include <sketchls/learn/training_matrix.hpp>
#include <sketchls/sketches/learned.hpp>

namespace sketchls::detail {

/// Mini-batch gradient descent on the values of a CountSketch (Chen, Ji, Sun and Chen, Algorithm 1), with validation.
template <RealScalar T>
class Trainer {
 public:
  Trainer(const std::vector<TrainingMatrix<T>>& matrices, Index m, Index d, const LearnOptions& options)
      : options_(options), m_(m), d_(d) {
    const Index count = std::ssize(matrices);
    const auto validation_count =
        static_cast<Index>(std::ceil(options.validation_share * static_cast<double>(count) - 1e-9));
    RandomStream random(options.seed, SplitStream);
    for (const Index k : make_random_permutation(count, random)) {
      (std::ssize(validation_) < std::min(validation_count, count - 1) ? validation_ : training_)
          .push_back(&matrices[k]);
    }
    if (validation_.empty()) validation_ = training_;
  }

  LearnedSketch<T> run() {
    FloatVector leverage = FloatVector::Zero(m_);
    for (const TrainingMatrix<T>* matrix : training_) matrix->add_leverage(leverage);
    leverage /= static_cast<float>(training_.size());
    // The curvature of the embedding loss is about 8 times the largest leverage.
    const double stable_rate = 0.1 / leverage.maxCoeff();
    rate_ = options_.rate > 0 ? options_.rate : options_.optimiser == Optimiser::Adam ? 0.1 : stable_rate;
    const Placement placement(std::move(leverage), d_);
    const Index heavy_count = options_.heavy_rows ? *options_.heavy_rows : choose_heavy_rows(placement);
    return finalise_sketch(run_descent(make_initial_candidate(placement, heavy_count), options_.steps, true).S);
  }

 private:
  enum Stream : std::uint8_t { SplitStream, PlacementStream, BatchStream };
  using FloatVector = VectorX<FloatFor<T>>;
  using Moments = Eigen::ArrayX2<FloatFor<T>>;
  using LossTerms = Eigen::Array4X<DoubleFor<T>>;  ///< A column for each matrix.
  using Placement = RowPlacement<FloatFor<T>>;
  using Matrices = std::vector<const TrainingMatrix<T>*>;

  struct Candidate {
    Buckets S;
    double loss;  ///< The validation loss.
  };

  /// Parallelises over the matrices if there is one for each thread, and otherwise over the rows of each. The results
  /// are bitwise identical.
  static void for_each_matrix(const Matrices& matrices, FunctionRef<void(Index, const TrainingMatrix<T>&)> body) {
    const Index count = std::ssize(matrices);
    parallel_ranges(count, count >= get_available_threads() ? 1 : count, [&](Index first, Index size) {
      for (Index k = first; k < first + size; ++k) body(k, *matrices[k]);
    });
  }

  /// The mean validation loss. Solvers are nearly invariant to the scale of S, so the embedding loss is evaluated at
  /// the optimal common scale.
  [[nodiscard]] double compute_validation_loss(const Buckets& S) const {
    LossTerms terms(4, validation_.size());
    bool is_regression = false;
    for_each_matrix(validation_, [&](Index k, const TrainingMatrix<T>& matrix) {
      const SketchLoss loss(matrix.sketch_basis(S), matrix.rank());
      terms.col(k) << loss.value(), static_cast<double>(matrix.rank()), loss.trace(), loss.squared_frobenius_norm();
      if (k == 0) is_regression = loss.is_regression();
    });
    const Eigen::Array4<DoubleFor<T>> mean = terms.rowwise().mean();
    const double loss = is_regression ? mean[0] : mean[1] - mean[2] * mean[2] / mean[3];
    return is_finite(loss + mean[3]) ? std::max(loss, 0.0) : std::numeric_limits<double>::infinity();
  }

  [[nodiscard]] Candidate make_initial_candidate(const Placement& placement, Index heavy_count) const {
    Buckets S = placement.assign_buckets(heavy_count, RandomStream(options_.seed, PlacementStream));
    const double loss = compute_validation_loss(S);
    return {std::move(S), loss};
  }

  /// Tries heavy row counts from 0 to 70% of d, and compares the best three after a quarter of the training steps.
  [[nodiscard]] Index choose_heavy_rows(const Placement& placement) const {
    constexpr Index finalist_count = 3;
    const Index max_count = std::min(7 * d_ / 10, m_);
    const Index estimated_count = placement.estimate_heavy_count(max_count);
    if (estimated_count == 0) return 0;  // no row has high leverage
    std::vector<Index> counts{estimated_count};
    for (Index tenths = 0; tenths <= 7; ++tenths) {
      const Index heavy_count = std::min(tenths * d_ / 10, max_count);
      if (!std::ranges::contains(counts, heavy_count)) counts.push_back(heavy_count);
    }
    std::vector<std::pair<DoubleFor<T>, Index>> ranked;
    for (const Index heavy_count : counts)
      ranked.emplace_back(make_initial_candidate(placement, heavy_count).loss, heavy_count);
    std::ranges::sort(ranked);
    ranked.resize(std::min(finalist_count, std::ssize(ranked)));
    for (auto& [loss, heavy_count] : ranked)
      loss = run_descent(make_initial_candidate(placement, heavy_count), options_.steps / 4, false).loss;
    return std::ranges::min(ranked).second;
  }

  /// Returns the sketch with the lowest validation loss, which may be the initial one.
  [[nodiscard]] Candidate run_descent(Candidate best, int steps, bool should_report) const {
    // At this interval, validation costs about a tenth of the training.
    const Index interval = std::max<Index>(5 * std::ssize(validation_) / options_.batch, 1);
    Buckets S = best.S;
    RandomStream random(options_.seed, BatchStream);
    std::vector<Index> epoch;
    Matrices batch(std::min<std::size_t>(options_.batch, training_.size()));
    std::vector<FloatVector> gradients(batch.size());
    VectorX<DoubleFor<T>> losses(batch.size());
    Moments moments = Moments::Zero(m_, 2);
    for (int step = 1; step <= steps; ++step) {
      for (const TrainingMatrix<T>*& batch_matrix : batch) {
        if (epoch.empty()) epoch = make_random_permutation(std::ssize(training_), random);
        batch_matrix = training_[epoch.back()];
        epoch.pop_back();
      }
      for_each_matrix(batch, [&](Index k, const TrainingMatrix<T>& matrix) {
        const SketchLoss loss(matrix.sketch_basis(S), matrix.rank());
        losses[k] = loss.value();
        matrix.compute_value_gradient(S, loss.compute_derivative(), gradients[k]);
      });
      update_values(S.values, gradients, moments, step, steps);
      const auto update_best = [&] {
        const double loss = compute_validation_loss(S);
        if (loss < best.loss) best = {S, loss};
      };
      if (step % std::min<Index>(interval, steps / 4 + 1) == 0 || step == steps) update_best();
      const bool is_stopped =
          should_report && options_.callback && !options_.callback({step, losses.mean(), best.loss});
      if (is_stopped) update_best();
      if (is_stopped || !all_finite(S.values)) break;
    }
    return best;
  }

  void update_values(FloatVector& values, std::vector<FloatVector>& gradients, Moments& moments, int step,
                     int steps) const {
    constexpr float beta1 = 0.9F;
    constexpr float beta2 = 0.999F;
    const double decay = (1 + std::cos(std::numbers::pi * (step - 1) / steps)) / 2;
    const double bias_correction = std::sqrt(1 - std::pow(double{beta2}, step)) / (1 - std::pow(double{beta1}, step));
    const auto adam_epsilon = static_cast<float>(1e-6 / static_cast<double>(m_));  // gradients shrink as 1/m
    parallel_ranges(m_, compute_grain_size(8, 64), [&](Index first, Index count) {
      auto g = gradients[0].array().segment(first, count);
      auto v = values.array().segment(first, count);
      for (std::size_t k = 1; k < gradients.size(); ++k) g += gradients[k].array().segment(first, count);
      g /= static_cast<float>(gradients.size());
      if (options_.optimiser == Optimiser::PlainStep) {
        v -= static_cast<float>(rate_) * g;
        return;
      }
      auto first_moment = moments.col(0).segment(first, count);
      auto second_moment = moments.col(1).segment(first, count);
      first_moment = beta1 * first_moment + (1 - beta1) * g;
      second_moment = beta2 * second_moment + (1 - beta2) * g.square();
      v -= static_cast<float>(rate_ * decay * bias_correction) * first_moment /
           compute_square_roots<float>(second_moment + adam_epsilon * adam_epsilon).array();
    });
  }

  /// Scales S to preserve norms on average, and records its distortion on the validation matrices.
  [[nodiscard]] LearnedSketch<T> finalise_sketch(Buckets S) const {
    LossTerms terms(4, validation_.size());
    for_each_matrix(validation_, [&](Index k, const TrainingMatrix<T>& matrix) {
      const SketchLoss loss(matrix.sketch_basis(S), matrix.rank());
      const Distortion range = loss.compute_distortion();
      terms.col(k) << range.low, range.high, static_cast<double>(matrix.rank()), loss.trace();
    });
    const double scale = terms.row(3).sum() > 0 ? terms.row(2).sum() / terms.row(3).sum() : 1;
    std::vector<double> values(S.values.begin(), S.values.end());
    for (double& value : values) value *= std::sqrt(scale);
    return {d_,
            std::move(S.positions),
            std::move(values),
            {scale * terms.row(0).minCoeff(), scale * terms.row(1).maxCoeff()}};
  }

  const LearnOptions& options_;
  Index m_;
  Index d_;
  Matrices training_;
  Matrices validation_;
  double rate_ = 0;
};

}  // namespace sketchls::detail
