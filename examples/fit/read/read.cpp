#include "fit/read/read.hpp"

#include <algorithm>
#include <map>

namespace fit {
namespace {

/// Reads a Matrix Market file with one row or one column of `size` values.
Eigen::VectorXd read_vector(const std::string& path, Eigen::Index size) {
  const Text text = Text::read_file(path);
  return std::visit(
      [&](const auto& M) -> Eigen::VectorXd {
        if (M.size() != size || (M.rows() != 1 && M.cols() != 1)) {
          text.throw_error(0, "expected one value for each of the " + std::to_string(size) + " rows, but this is a " +
                                  std::to_string(M.rows()) + " x " + std::to_string(M.cols()) + " matrix");
        }
        return Eigen::MatrixXd(M).reshaped();
      },
      read_matrix_market(text));
}

/// Reads one value for each data row of the input, and removes those of `data.excluded_rows`.
Eigen::VectorXd read_row_values(const std::string& path, const Dataset& data) {
  const Eigen::VectorXd all_values = read_vector(path, data.b.size() + std::ssize(data.excluded_rows));
  Eigen::VectorXd retained_values(data.b.size());
  for (Eigen::Index i = 0, retained_count = 0; i < all_values.size(); ++i) {
    if (!std::ranges::binary_search(data.excluded_rows, static_cast<std::size_t>(i)))
      retained_values[retained_count++] = all_values[i];
  }
  return retained_values;
}

/// Maps the distinct values to 0, 1, 2, … in order of first occurrence.
Eigen::VectorXi encode_cluster_labels(const Eigen::VectorXd& values) {
  std::map<double, int> cluster_indices;
  Eigen::VectorXi clusters(values.size());
  for (Eigen::Index i = 0; i < values.size(); ++i)
    clusters[i] = cluster_indices.emplace(values[i], static_cast<int>(cluster_indices.size())).first->second;
  return clusters;
}

}  // namespace

Dataset read_dataset(const std::string& path, const Selection& selection) {
  const Text text = Text::read_file(path);
  const bool matrix_market = is_matrix_market(text) || !selection.rhs.empty() || to_lowercase(path).ends_with(".mtx");
  if (!matrix_market && !is_libsvm(text)) return read_table(text, selection);

  if (!selection.target.empty() || !selection.drop.empty() || !selection.categorical.empty() ||
      selection.decimal_comma || selection.header || selection.thousands || !selection.missing.empty()) {
    text.throw_error(0, std::string("--target, --drop, --categorical, --decimal-comma, --thousands, --missing and "
                                    "--[no-]header are for tables, and this is ") +
                            (matrix_market ? "Matrix Market" : "LIBSVM"));
  }
  Dataset data;
  if (matrix_market) {
    if (selection.rhs.empty()) text.throw_error(0, "a Matrix Market matrix needs its right-hand side: pass --rhs FILE");
    data.A = read_matrix_market(text);
    data.b = read_vector(selection.rhs, std::visit([](const auto& A) { return A.rows(); }, data.A));
    data.default_intercept = false;
  } else {
    data = read_libsvm(text);
  }
  if (!selection.weights.empty()) data.weights = read_row_values(selection.weights, data);
  if (!selection.offset.empty()) data.offset = read_row_values(selection.offset, data);
  if (!selection.cluster.empty()) data.clusters = encode_cluster_labels(read_row_values(selection.cluster, data));
  return data;
}

}  // namespace fit
