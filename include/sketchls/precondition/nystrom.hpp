#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/factor/low_rank.hpp>
#include <sketchls/factor/row_sample.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/precondition/factory.hpp>

namespace sketchls::detail {

/// A Nyström approximation of AᴴA, for a ridge that exceeds most of its eigenvalues, as with random features. The cost
/// depends on the number of larger eigenvalues, the effective dimension (Díaz, Epperly, Frangella, Tropp and Webber,
/// 2023).
template <FloatingScalar T>
struct NystromFactory {
  CostModel<T> model;
  double cost_limit = infinite_cost;  ///< Above this cost, A is left to the next factory.

  [[nodiscard]] Method method() const { return Method::Nystrom; }

  /// A lower bound: only `build` examines the spectrum.
  [[nodiscard]] double estimate_cost(const CostModel<T>& /*model*/) const { return estimate_total_cost(block_size, 0); }

  [[nodiscard]] FactorizationResult<T> build(const FactorizationRequest<T>& request) const {
    const WorkingMatrix<T>& A = request.A;
    const Ridge<T>* ridge = A->as_ridge();
    if (ridge == nullptr || !A->shape().has_rows() || count_positive(A.damping()) < A->cols())
      return Rejected{"A low-rank factor needs the rows of A, and a ridge on every column."};
    constexpr std::string_view slow_decay_reason = "The ridge leaves too many large eigenvalues for a low-rank factor.";
    const Index target_rank = cost_limit < infinite_cost ? estimate_best_rank(*ridge) : A->cols() / 4;
    if (cost_limit < infinite_cost && target_rank == 0) return Rejected{slow_decay_reason};

    VectorX<RealOf<T>> norms = compute_operator_column_norms(*A);
    if (auto column_scale = A.compute_equilibration(norms)) return RescaleRequest<T>{std::move(*column_scale)};
    PivotedNystrom<T> nystrom(*ridge, norms, request.seed);
    // H is the data's Gram matrix relative to the ridge. If its trace is small enough, the ridge exceeds its rounding
    // errors, which proves full column rank.
    const double rounding_error_bound = std::max<double>(64 * epsilon<T>, std::pow(4 * A.null_cutoff(), 2));
    if (!(nystrom.compute_residual_trace() * rounding_error_bound < 1))
      return Rejected{"The ridge is too small for a low-rank factor."};
    double last_cost = infinite_cost;
    while (nystrom.rank() < target_rank + 2 * block_size && nystrom.add_columns(block_size)) {
      const double current_cost = estimate_total_cost(nystrom.rank(), nystrom.compute_residual_trace());
      const double cost_decrease = std::exchange(last_cost, current_cost) - current_cost;
      if (nystrom.rank() >= target_rank && cost_decrease < model.estimate_adjoint_product_cost(block_size)) break;
    }
    if (nystrom.rank() > 0 && last_cost - estimate_setup_cost(nystrom.rank()) > cost_limit)
      return Rejected{slow_decay_reason};
    auto M =
        std::make_shared<LowRankPreconditioner<T>>(std::move(nystrom).take_factor(), A.damping(), std::move(norms));
    return Factor<T>{std::move(M), {}, A->cols(), method(), PreconditionerQuality::Embedding};
  }

 private:
  static constexpr Index block_size = 96;

  [[nodiscard]] double estimate_setup_cost(Index rank) const {
    return model.estimate_normal_product_cost(1) +
           static_cast<double>(ceil_div(rank, block_size)) * model.estimate_adjoint_product_cost(block_size);
  }

  /// The residual of H has a norm of about `residual_trace`/`rank`. The constants are fitted to Fourier features.
  [[nodiscard]] double estimate_total_cost(Index rank, double residual_trace) const {
    const double step_count =
        3 - 0.5 * std::log(epsilon<T>) * std::sqrt(1 + residual_trace / static_cast<double>(rank));
    const Workload& workload = model.workload();
    const double step_cost = model.estimate_normal_product_cost(static_cast<double>(workload.rhs_count)) *
                             (1 + 4.0 * static_cast<double>(rank) / model.rows());
    return estimate_setup_cost(rank) + step_count * step_cost * static_cast<double>(workload.solve_count);
  }

  /// The cheapest rank, estimated from a sample of rows and columns, or 0 if every rank exceeds `cost_limit`. In the
  /// sample's Cholesky factor, the square of pivot k is the squared residual of a column after projection on k others.
  /// It is corrected for the fraction k/rows that they fit by chance.
  [[nodiscard]] Index estimate_best_rank(const Ridge<T>& A) const {
    const Index n = A.cols();
    const Index m = A.data().rows();
    const Index cols = std::min({n / 4, m / 4, 8 * block_size}) / block_size * block_size;
    const RowSampleReader<T> row_sample(A.data(), m, 2 * cols);
    const Index stride = n / std::max<Index>(cols, 1);
    MatrixX<T> sample(row_sample.rows(), cols);
    parallel_for(cols, [&](Index j, int) {
      row_sample(0, j * stride, view(sample).col(j));
      divide_entries(view(sample).col(j), A.damping()[j * stride]);
    });
    MatrixX<T> R = DenseOperator<T>(view(sample)).gram();
    const auto shift =
        static_cast<RealOf<T>>(PivotedNystrom<T>::shift * static_cast<double>(sample.rows()) / static_cast<double>(m));
    for (Index j = 0; j < cols; ++j) R(j, j) += shift;
    if (!factor_cholesky(view(R))) return 0;
    Index best_rank = 0;
    double min_cost = cost_limit;
    for (Index k = block_size; k <= cols; k += block_size) {
      constexpr Index window = block_size / 3;
      double mean_residual = 0;
      for (Index j = k - window; j < k; ++j) mean_residual += std::max<double>(std::norm(R(j, j)) - shift, 0) / window;
      const double cost =
          estimate_total_cost(k, mean_residual * static_cast<double>(n * m) / static_cast<double>(sample.rows() - k));
      if (cost < min_cost) best_rank = k;
      min_cost = std::min(min_cost, cost);
    }
    return best_rank;
  }
};

}  // namespace sketchls::detail
