#pragma once

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

#include <Eigen/Core>
#include <Eigen/SparseCore>

namespace fit {

using Sparse = Eigen::SparseMatrix<double, Eigen::RowMajor>;
using Matrix = std::variant<Eigen::MatrixXd, Sparse>;

/// A regression problem as read from files.
struct Dataset {
  Matrix A;
  Eigen::VectorXd b;
  Eigen::VectorXd weights;                    ///< Empty if the fit is unweighted.
  Eigen::VectorXd offset;                     ///< Empty without --offset.
  std::vector<std::string> class_names;       ///< The levels of a text target, which `b` indexes; otherwise empty.
  Eigen::VectorXi clusters;                   ///< The cluster index of each row; empty without --cluster.
  std::vector<std::string> names;             ///< The column names; empty if the format only numbers its columns.
  Eigen::Index first_index = 1;               ///< The number of the first column if `names` is empty.
  std::vector<Eigen::Index> numeric_columns;  ///< The indices of a table's non-indicator columns.
  std::vector<std::size_t> excluded_rows;     ///< The zero-based indices of the data rows that have a missing cell.
  std::vector<std::size_t> source_rows;       ///< The data row of each row of A; empty if no row was left out.
  std::vector<std::string> notes;             ///< The reader's decisions, to be reported to the user.
  bool default_intercept = true;              ///< Whether this file format has an intercept by default.

  [[nodiscard]] Eigen::Index cols() const {
    return std::visit([](const auto& M) { return M.cols(); }, A);
  }
  /// The number of row i of A among the data rows of the file, from 1.
  [[nodiscard]] std::size_t get_row_number(Eigen::Index i) const {
    return 1 + (source_rows.empty() ? static_cast<std::size_t>(i) : source_rows[static_cast<std::size_t>(i)]);
  }
  [[nodiscard]] std::string get_column_name(Eigen::Index j) const {
    return names.empty() ? std::to_string(j + first_index) : names[static_cast<std::size_t>(j)];
  }
};

}  // namespace fit
