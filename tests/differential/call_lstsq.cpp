#include <sketchls/least_squares_solver.hpp>
#include <sketchls/lstsq.hpp>

#include "differential/calls.hpp"

namespace differential::lstsq_calls {

using sketchls::Method;

void run_lstsq(const Case& problem, Method method, Answer& answer) {
  call_with_arguments(problem, [&](const auto& A, const auto& b, const auto& w) {
    record_result(sketchls::lstsq(A, b,
                                  {.ridge = problem.ridge,
                                   .intercept = problem.intercept,
                                   .weights = w,
                                   .minimum_norm = answer.has_minimum_norm,
                                   .method = method}),
                  answer);
  });
}

void call_automatic_method(const Case& problem, Random& /*random*/, Answer& answer) {
  run_lstsq(problem, Method::Automatic, answer);
}

void call_forced_method(const Case& problem, Random& random, Answer& answer) {
  const Method method = random.choose({Method::GramShort, Method::GramFloat, Method::Gram, Method::SketchGram,
                                       Method::SketchQR, Method::CholeskyQR, Method::TallQR, Method::SparseCholesky,
                                       Method::ApproximateCholesky, Method::ColumnScaling});
  answer.call_description = to_string(method);
  run_lstsq(problem, method, answer);
}

/// Solves for b as the second of two right-hand sides, either in one call or in a second call on the same solver.
void call_solver_object(const Case& problem, Random& random, Answer& answer) {
  const bool use_multiple_rhs = random.bernoulli(0.5);
  answer.call_description = use_multiple_rhs ? "two right-hand sides" : "second solve";
  call_with_arguments(problem, [&]<class Mat>(const Mat& A, const auto& b, const auto& w) {
    const sketchls::LeastSquaresSolver<Mat> solver(
        A, {.ridge = problem.ridge, .intercept = problem.intercept, .weights = w});
    Eigen::MatrixX<typename Mat::Scalar> B(b.size(), 2);
    B.col(0) = b.reverse();
    B.col(1) = b;
    if (use_multiple_rhs) return record_result(solver.fit(B).column(1), answer);
    static_cast<void>(solver.solve(B.col(0).eval()));
    record_result(solver.fit(b), answer);
  });
}

/// `Method::Nystrom` takes effect only if the case has a ridge.
void call_nystrom(const Case& problem, Random& /*random*/, Answer& answer) {
  run_lstsq(problem, Method::Nystrom, answer);
}

void call_sparse_qr(const Case& problem, Random& /*random*/, Answer& answer) {
  run_lstsq(problem, Method::SparseQR, answer);
}

void call_any_minimiser(const Case& problem, Random& random, Answer& answer) {
  const Method method =
      random.choose({Method::Automatic, Method::SparseCholesky, Method::SparseQR, Method::ApproximateCholesky});
  answer.call_description = to_string(method);
  answer.has_minimum_norm = false;
  run_lstsq(problem, method, answer);
}

const Registration registration{{"lstsq", 1, call_automatic_method},        {"nystrom", 0.3, call_nystrom},
                                {"forced_method", 0.4, call_forced_method}, {"sparse_qr", 0.2, call_sparse_qr},
                                {"any_minimiser", 0.2, call_any_minimiser}, {"solver_object", 0.1, call_solver_object}};

}  // namespace differential::lstsq_calls
