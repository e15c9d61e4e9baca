// NIST's Statistical Reference Datasets for linear regression.
#include <algorithm>
#include <fstream>
#include <iterator>
#include <vector>

#include "lstsq/checks.hpp"
#include "support/data.hpp"

namespace lstsq_nist {

using namespace lstsq_checks;

struct ReferenceDataset : Problem<MatrixXd> {
  VectorXd standard_errors;
  bool has_constant = false;
};

/// Certified lines read "Bk estimate deviation". Data starts on line 61, response first. With a single predictor,
/// the column for Bk is its kth power.
ReferenceDataset read_dataset(const std::filesystem::path& path) {
  std::vector<int> powers;
  std::vector<double> estimates, deviations;
  std::vector<std::vector<double>> rows;
  std::ifstream file(path);
  std::string text;
  for (int line_number = 1; std::getline(file, text); ++line_number) {
    std::istringstream line(text);
    char letter = 0;
    int power = 0;
    double estimate = 0;
    double deviation = 0;
    if (line_number > 60) {
      std::vector<double> row(std::istream_iterator<double>{line}, {});
      if (!row.empty()) rows.push_back(row);
    } else if (line_number > 30 && line >> letter >> power >> estimate >> deviation && letter == 'B') {
      powers.push_back(power);
      estimates.push_back(estimate);
      deviations.push_back(deviation);
    }
  }
  const Index m = std::ssize(rows);
  const Index n = std::ssize(powers);
  ReferenceDataset dataset{{MatrixXd(m, n), VectorXd(m), VectorXd::Map(estimates.data(), n)},
                           VectorXd::Map(deviations.data(), n),
                           powers.at(0) == 0};
  for (Index i = 0; i < m; ++i) {
    const auto& row = rows[i];
    dataset.b(i) = row[0];
    for (Index j = 0; j < n; ++j) dataset.A(i, j) = row.size() == 2 || j == 0 ? std::pow(row[1], powers[j]) : row.at(j);
  }
  return dataset;
}

/// Correct digits of the least accurate entry, absolute where the certified value is zero. NIST certifies 15.
double count_correct_digits(const VectorXd& x, const VectorXd& certified) {
  const VectorXd scale = (certified.array() == 0).select(1.0, certified.cwiseAbs());
  const double max_error = (x - certified).cwiseAbs().cwiseQuotient(scale).maxCoeff<Eigen::PropagateNaN>();
  return std::min(-std::log10(max_error), 15.0);
}

constexpr std::array dataset_names{"Norris",  "Pontius",  "NoInt1",   "NoInt2",  "Filip",
                                   "Longley", "Wampler1", "Wampler2", "Wampler3"};

ReferenceDataset load_dataset(const std::string& name) {
  return read_dataset(get_data_directory() / "nist" / (name + ".dat"));
}

/// With few rows, the accuracy of Householder QR depends on the row order. Returns the minimum over cyclic shifts.
double find_min_digits_over_row_rotations(const ReferenceDataset& dataset) {
  const Index m = dataset.A.rows();
  const MatrixXd A = replicate_rows(dataset.A, 2);
  const VectorXd b = replicate_rows(dataset.b, 2);
  double min_digits = 15;
  for (Index first = 0; first < m; ++first) {
    const VectorXd x = MatrixXd(A.middleRows(first, m)).householderQr().solve(VectorXd(b.segment(first, m)));
    min_digits = std::min(min_digits, count_correct_digits(x, dataset.x));
  }
  return min_digits;
}

TEST_CASE("lstsq is within a digit of Householder QR on NIST's problems", "[lstsq][nist]") {
  if (!find_data_file("nist")) SKIP("no nist directory in SKETCHLS_DATA_DIR");
  for (const std::string name : dataset_names) {
    const ReferenceDataset dataset = load_dataset(name);
    for (const Index copies : {Index{1}, 20000 / dataset.A.rows()}) {
      const MatrixXd A = replicate_rows(dataset.A, copies);
      const VectorXd b = replicate_rows(dataset.b, copies);
      // Rounding the data to double limits the attainable digits; a solver exceeds that limit only by chance.
      const VectorXd extended_precision_x =
          dataset.A.cast<long double>().householderQr().solve(dataset.b.cast<long double>()).cast<double>();
      const double householder_digits = std::min(count_correct_digits(A.householderQr().solve(b), dataset.x),
                                                 count_correct_digits(extended_precision_x, dataset.x));
      const double worst_case_digits = std::min(householder_digits, find_min_digits_over_row_rotations(dataset));
      REQUIRE(worst_case_digits > 4);
      for (const Method method : factor_methods) {
        const double required_digits =
            (copies > 1 || method == Method::Automatic ? householder_digits : worst_case_digits) - 1;
        const auto fit = lstsq(A, b, {.method = method});
        INFO(name << " times " << copies << ", forced " << to_string(method) << ": " << describe(fit));
        CHECK(fit.converged());
        CHECK(fit.rank == A.cols());
        CHECK(count_correct_digits(fit.x, dataset.x) >= required_digits);
        if (!dataset.has_constant) continue;
        const auto centred = lstsq(A.rightCols(A.cols() - 1), b, {.intercept = true, .method = method});
        VectorXd x(A.cols());
        x << centred.intercept, centred.x;
        CHECK(count_correct_digits(x, dataset.x) >= required_digits);
      }
    }
  }
}

TEST_CASE("standard errors match NIST's certified ones", "[lstsq][nist]") {
  if (!find_data_file("nist")) SKIP("no nist directory in SKETCHLS_DATA_DIR");
  for (const std::string name : dataset_names) {
    const ReferenceDataset dataset = load_dataset(name);
    const Index m = dataset.A.rows();
    const Index n = dataset.A.cols();
    // Rounding Filip's matrix leaves 7 digits. Where the fit is exact, the residual is the rounding error of b ≈ 3e6.
    const double required_digits = name == "Filip" ? 6.5 : (dataset.standard_errors.isZero() ? 8.5 : 11);
    for (const Index copies : {Index{1}, 20000 / m}) {
      const MatrixXd A = replicate_rows(dataset.A, copies);
      const VectorXd b = replicate_rows(dataset.b, copies);
      const double replication_correction = std::sqrt(static_cast<double>(copies * m - n) / static_cast<double>(m - n));
      for (const Method method : factor_methods) {
        INFO(name << " times " << copies << ", forced " << to_string(method));
        const auto fit = lstsq(A, b, {.standard_errors = true, .method = method});
        REQUIRE(fit.standard_errors.size() == n);
        CHECK(count_correct_digits(replication_correction * fit.standard_errors, dataset.standard_errors) >=
              required_digits);
        if (!dataset.has_constant) continue;
        const auto centred =
            lstsq(A.rightCols(n - 1), b, {.intercept = true, .standard_errors = true, .method = method});
        VectorXd errors(n);
        errors << centred.intercept_standard_error, centred.standard_errors;
        CHECK(count_correct_digits(replication_correction * errors, dataset.standard_errors) >= required_digits);
      }
    }
  }
}

}  // namespace lstsq_nist
