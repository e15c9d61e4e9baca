#pragma once

// The problems of the differential test. Each is generated deterministically from its number.

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>

#include <Eigen/Core>

#include "differential/random.hpp"

namespace differential {

enum class Layout : std::uint8_t { DenseColumns, DenseRows, SparseColumns, SparseRows };

/// Minimise Σ wᵢ(bᵢ − c − aᵢᵀx)² + ridge·‖x‖². With `is_single_precision`, every value is representable as a `float`.
struct Case {
  Index number = 0;
  std::string_view family;
  Layout layout = Layout::DenseColumns;
  bool is_single_precision = false;
  Eigen::MatrixXd A;
  Eigen::VectorXd b;
  double ridge = 0;
  bool intercept = false;
  Eigen::VectorXd weights;  ///< Empty for unit weights.

  [[nodiscard]] double epsilon() const {
    return is_single_precision ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
  }
};

/// Adds lambda·‖x‖₁ to half the objective of a case, and constrains x.
struct Penalty {
  double lambda = 0;
  Eigen::VectorXd lower{};  ///< Empty for no bounds, as is `upper`.
  Eigen::VectorXd upper{};
  double radius = 0;       ///< If nonzero, the constraint ‖x‖₁ ≤ radius.
  bool on_sphere = false;  ///< ‖x‖₁ equals the radius. With x ≥ 0, that is a simplex.
};

/// The requested shape and precision. A family may return fewer or more than `cols` columns.
struct MatrixSpec {
  Index rows;
  Index cols;
  bool is_single_precision;
};

struct Family {
  std::string_view name;
  Eigen::MatrixXd (*make_matrix)(const MatrixSpec&, Random&);
};

/// The cases from this number on have the families without a gap in their spectrum.
inline constexpr Index first_ill_posed_case = 1000000;

std::span<const Family> get_families();
const Family& get_family(Index number);
Case make_case(Index number);
std::string describe_case(const Case& problem);

/// Draws λ from 1.01 down to 1e-6 times the smallest λ at which x is zero.
Penalty draw_l1_penalty(const Case& problem, Random& random);
Penalty make_non_negative_bounds(const Case& problem);
/// Draws bounds that contain zero. They may be tight or loose, infinite or equal.
Penalty draw_bounds(const Case& problem, Random& random);

}  // namespace differential
