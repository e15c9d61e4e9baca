#pragma once

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/errors.hpp>
#include <sketchls/regularizers/elastic_net.hpp>

namespace sketchls {

/// The penalty lambda·‖x‖₁ for `ihs`, which gives the LASSO in its penalised form.
struct L1Penalty {
  double lambda = 0;  ///< The weight of the penalty that is added to ½‖Ax − b‖².

  /// \throws std::invalid_argument if lambda is negative or not finite.
  void check(Index /*unknowns*/) const {
    detail::require_range(lambda >= 0 && detail::is_finite(lambda), "lambda", "finite and non-negative", lambda);
  }

  /// Soft thresholding of each vⱼ by lambda·tⱼ.
  [[nodiscard]] Eigen::VectorXd prox(const Eigen::VectorXd& v, const Eigen::VectorXd& t) const {
    return ElasticNet{lambda}.prox(v, t);
  }
};

}  // namespace sketchls
