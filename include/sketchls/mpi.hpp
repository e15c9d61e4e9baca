#pragma once

#include <utility>
#include <vector>

#include <sketchls/distributed/agreement.hpp>
#include <sketchls/distributed/mpi_team.hpp>
#include <sketchls/glm.hpp>
#include <sketchls/lasso.hpp>
#include <sketchls/lstsq.hpp>

// Each rank passes its own rows of A, b and the weights: any number, or none. Every other argument is the same on
// all ranks, and so is the result, bit for bit. Only the calling thread uses MPI.

namespace sketchls::mpi {
namespace detail {

using sketchls::detail::ArgumentHash;

template <class M>
concept Distributable = DenseMatrixLike<M> || SparseMatrixLike<M>;

/// One rank's rows of a problem, validated collectively so that an invalid argument on any rank throws on all.
template <FloatingScalar T>
class LocalProblem {
 public:
  /// `validate_options(A, b)` throws if an option is invalid. The options and the arguments in `hashes` must be
  /// identical on all ranks.
  template <Distributable Mat, DenseMatrixLike Rhs, IterationOptions<T> Options,
            std::invocable<const OperatorPtr<T>&, View<const T>> Check>
  LocalProblem(MPI_Comm comm, const Mat& A, const Rhs& b, Options& options, std::vector<ArgumentHash> hashes,
               const Check& validate_options)
      : team_(comm, A.rows()), b_(b) {
    const Index shape[] = {A.cols(), b.cols()};
    const Index type_signature[] = {sizeof(T), sizeof(RealOf<T>), SparseMatrixLike<Mat>};
    hashes.insert(hashes.end(), {{"the number of columns of A", shape},
                                 {"the number of right-hand sides", shape + 1},
                                 {"the scalar type and sparsity of A", type_signature, 3}});
    sketchls::detail::for_each_option(options, [&](std::string_view name, const auto& value) {
      if constexpr (requires { value.size(); }) {
        if (name != "weights" && name != "offset")  // these are local, one for each row
          hashes.emplace_back(name, value.data(), static_cast<Index>(value.size()));
      } else if constexpr (sketchls::detail::PlainData<std::remove_cvref_t<decltype(value)>>) {
        hashes.emplace_back(name, &value);
      }
    });
    sketchls::detail::run_collectively(team_, team_.rank(), [&] {
      A_ = as_operator(A, &team_);
      sketchls::detail::require_matching_rows(*A_, *b_);
      sketchls::detail::compute_root_weights<RealOf<T>>(view(options.weights), A.rows());
      validate_options(A_, *b_);
    });
    sketchls::detail::require_equal_across(team_, hashes);
    options.callback = sketchls::detail::make_collective_callback(team_, std::move(options.callback));
  }

  [[nodiscard]] const OperatorPtr<T>& matrix() const { return A_; }
  [[nodiscard]] View<const T> response() const { return *b_; }

 private:
  Communicator team_;
  sketchls::detail::DenseArgument<T> b_;
  OperatorPtr<T> A_;
};

}  // namespace detail

/// `sketchls::lstsq` on the rows of all the ranks of `comm`. The communication volume depends on n, not on the number
/// of rows.
///
/// \param comm Every rank of it makes the call.
/// \param A This rank's rows: any number, or none.
/// \param b This rank's rows of the right-hand side.
/// \param options The same on every rank, except that the weights are those of this rank's rows.
/// \returns The same result on every rank, bit for bit.
/// \throws std::invalid_argument on every rank, if an argument is invalid on any or differs among them.
///
/// \code
/// auto fit = sketchls::mpi::lstsq(MPI_COMM_WORLD, my_A, my_b);
/// \endcode
template <detail::Distributable Mat, RightHandSideFor<Mat> Rhs>
[[nodiscard]] auto lstsq(MPI_Comm comm, const Mat& A, const Rhs& b, LstsqOptions<ScalarOf<Mat>> options = {}) {
  using T = ScalarOf<Mat>;
  const auto validate_options = [&](const OperatorPtr<T>& local_A, View<const T> local_b) {
    sketchls::detail::check_lstsq_options(options, local_A->cols());
    sketchls::detail::check_guess(options.guess, local_A->cols(), local_b.cols);
  };
  const detail::LocalProblem<T> problem(comm, A, b, options, {}, validate_options);
  return sketchls::detail::convert_result_for_rhs<Rhs>(
      sketchls::detail::solve_least_squares<T>(problem.matrix(), problem.response(), options));
}

/// `sketchls::lasso` on the rows of all the ranks of `comm`.
///
/// \param comm Every rank of it makes the call.
/// \param A This rank's rows: any number, or none.
/// \param b This rank's rows of the right-hand side.
/// \param lambda The penalty.
/// \param options The same on every rank, except that the weights are those of this rank's rows.
/// \returns The same result on every rank, bit for bit.
/// \throws std::invalid_argument on every rank, if an argument is invalid on any or differs among them.
///
/// \code
/// auto fit = sketchls::mpi::lasso(MPI_COMM_WORLD, my_A, my_b, lambda);
/// \endcode
template <detail::Distributable Mat, VectorFor<Mat> Vec>
  requires RealMatrixLike<Mat>
[[nodiscard]] LassoResult<ScalarOf<Mat>> lasso(MPI_Comm comm, const Mat& A, const Vec& b, double lambda,
                                               LassoOptions<ScalarOf<Mat>> options = {}) {
  using T = ScalarOf<Mat>;
  const auto validate_options = [&](const OperatorPtr<T>& local_A, View<const T> local_b) {
    sketchls::detail::check_lasso_arguments(*local_A, local_b, lambda, options);
  };
  const detail::LocalProblem<T> problem(comm, A, b, options, {{"lambda", &lambda}}, validate_options);
  return sketchls::detail::solve_lasso<T>(problem.matrix(), problem.response(), lambda, options);
}

/// `sketchls::glm` on the rows of all the ranks of `comm`. No message grows with the number of rows.
///
/// \param comm Every rank of it makes the call.
/// \param A This rank's rows: any number, or none.
/// \param y The responses of this rank's rows.
/// \param family The same on every rank.
/// \param options The same on every rank, except that the weights and the offset are those of this rank's rows.
/// `covariance` is not available, nor are the `standard_errors` of `Multinomial`.
/// \returns The same result on every rank, bit for bit, except that `separated_rows` indexes this rank's rows.
/// \throws std::invalid_argument on every rank, if an argument is invalid on any or differs among them.
template <detail::Distributable Mat, VectorFor<Mat> Vec, AnyGlmFamily Family>
  requires RealMatrixLike<Mat>
[[nodiscard]] auto glm(MPI_Comm comm, const Mat& A, const Vec& y, const Family& family,
                       GlmOptions<ScalarOf<Mat>> options = {}) {
  using T = ScalarOf<Mat>;
  const auto validate_options = [&](const OperatorPtr<T>& local_A, View<const T> local_y) {
    sketchls::detail::check_glm_call(*local_A, local_y, family, options);
  };
  // The bytes of a family may include padding, so its parameter is compared instead.
  double parameter = 0;
  if constexpr (requires { family.get_delta(); }) parameter = family.get_delta();
  if constexpr (requires { family.get_power(); }) parameter = family.get_power();
  const detail::LocalProblem<T> problem(comm, A, y, options, {{"family", &parameter}}, validate_options);
  return sketchls::detail::fit_family(problem.matrix(), problem.response(), family, options);
}

}  // namespace sketchls::mpi
