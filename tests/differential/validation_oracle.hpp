#pragma once

// Cross-validation errors by brute force in `long double`, one penalty at a time.

#include <vector>

#include "differential/oracle.hpp"

namespace differential {

/// The weights of the case, or ones.
Eigen::VectorXd get_weights(const Case& problem);

/// Σ wᵢeᵢ²/Σ wᵢ for each of the `ridges`, where eᵢ is the error of predicting row i from all the others.
/// An entry is NaN where a leverage is too near 1 for `long double`.
std::vector<Long> compute_leave_one_out_errors(const Case& problem, const std::vector<double>& ridges);

/// The same where eᵢ comes from the rows outside the fold of row i.
std::vector<Long> compute_ridge_fold_errors(const Case& problem, const std::vector<int>& fold_of_row,
                                            const std::vector<double>& ridges);

/// The same for the LASSO at descending `lambdas`, which each fold scales by its fraction of the weight. An entry is
/// NaN where a fit is not unique, or fails its optimality conditions.
std::vector<Long> compute_lasso_fold_errors(const Case& problem, const std::vector<int>& fold_of_row,
                                            const std::vector<double>& lambdas);

}  // namespace differential
