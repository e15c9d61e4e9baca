#pragma once

#include <stdexcept>
#include <string>

#include <sketchls/core/random.hpp>

#include "fit/read/read.hpp"
#include "support/catch.hpp"

namespace fit_tests {

using Catch::Matchers::ContainsSubstring;
using Eigen::MatrixXd;

inline MatrixXd to_dense(const fit::Matrix& A) {
  return std::visit([](const auto& M) { return MatrixXd(M); }, A);
}

inline bool are_equal(const MatrixXd& X, const MatrixXd& Y) {
  return X.rows() == Y.rows() && X.cols() == Y.cols() && X == Y;
}

/// An input, and a substring of the expected error message.
struct RejectionCase {
  std::string contents;
  std::string message;
};

inline void check_rejected(const auto& read_contents, std::initializer_list<RejectionCase> cases) {
  for (const RejectionCase& rejection : cases) {
    CAPTURE(rejection.contents);
    CHECK_THROWS_WITH(read_contents(rejection.contents), ContainsSubstring(rejection.message));
  }
}

/// Applies random edits to `contents`. Each result must give a finite matrix, or an error that names the file.
inline void check_mutated_inputs(const auto& read_matrix, const std::string& contents) {
  sketchls::RandomStream random(1);
  const std::string alphabet = "\n\r\t ,;:\"%#.-+e019x";
  for (int trial = 0; trial < 2000; ++trial) {
    std::string mutated = contents;
    for (int edit = 0; edit < 2; ++edit) {
      const auto offset = random.below(std::ssize(mutated));
      mutated.replace(offset, random.below(3), random.below(2), alphabet[random.below(std::ssize(alphabet))]);
    }
    CAPTURE(mutated);
    try {
      const MatrixXd A = to_dense(read_matrix(mutated));
      REQUIRE(A.allFinite());
    } catch (const std::runtime_error& error) {
      REQUIRE(std::string(error.what()).starts_with("f:"));
    }
  }
}

}  // namespace fit_tests
