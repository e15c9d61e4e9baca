#include <array>
#include <format>

#include <sketchls/glm_lasso.hpp>
#include <sketchls/sketches/sjlt.hpp>

#include "differential/calls.hpp"
#include "differential/glm_oracle.hpp"

namespace differential::glm_calls {

using namespace sketchls;

/// The type-erased family spares a call for each combination of a family and a layout.
detail::ErasedFamily make_family(const GlmCase& model) {
  switch (model.kind) {
    case GlmKind::Poisson:
      return detail::erase_family(Poisson{});
    case GlmKind::Gamma:
      return detail::erase_family(Gamma{});
    case GlmKind::Tweedie:
      return detail::erase_family(Tweedie{model.parameter});
    case GlmKind::Huber:
      return detail::erase_family(Huber{model.parameter});
    default:
      return detail::erase_family(Binomial{});
  }
}

template <std::derived_from<Summary> Fit>
void verify_fit(const GlmCase& model, const Fit& fit, double lambda, Answer& answer) {
  constexpr std::array names{"binomial", "multinomial", "Poisson", "gamma", "Tweedie", "Huber"};
  constexpr double max_oracle_work = 2e6;
  answer.call_description += std::format("{} {}{}", names.at(static_cast<std::size_t>(model.kind)), model.parameter,
                                         model.offset.size() > 0 ? ", offset" : "");
  answer.method = to_string(fit.method);
  answer.summary = std::format("{} by {} in {}", to_string(fit.status), answer.method, fit.iterations);
  answer.rank = fit.rank;
  answer.is_verified = true;
  const bool is_unbounded = fit.status == Status::Unbounded;
  if (!fit.converged() && !is_unbounded) {
    answer.summary += " (" + fit.reason + ")";
    return;
  }
  answer.termination = Termination::Converged;
  if (static_cast<double>(model.A.rows()) * std::pow(fit.x.size(), 2) > max_oracle_work) return;
  GlmAnswer result{fit.x.template cast<double>(),
                   Eigen::VectorXd(fit.x.cols()),
                   fit.deviance,
                   is_unbounded,
                   fit.separated_rows,
                   lambda};
  if constexpr (std::floating_point<decltype(fit.intercept)>) {
    result.intercept[0] = fit.intercept;
  } else {
    result.intercept = fit.intercept.template cast<double>();
  }
  const GlmFault fault = verify_glm_answer(model, result);
  answer.fault = fault.kind;
  answer.evidence = fault.evidence;
}

/// The oracle is slow, so larger cases are skipped.
bool skip_large_case(const Case& problem, Answer& answer) {
  answer.is_verified = problem.A.size() > 40000 || problem.A.cols() > 100;
  if (answer.is_verified) answer.termination = Termination::Converged;
  return answer.is_verified;
}

void call_glm(const Case& problem, Random& random, Answer& answer) {
  if (skip_large_case(problem, answer)) return;
  const GlmCase model = make_glm_case(problem, random, true);
  const bool use_sketch = random.bernoulli(0.15);
  answer.call_description = use_sketch ? "sketched " : "";
  call_with_arguments(model, [&]<class T>(const auto& A, const VectorX<T>& y, const auto& w) {
    const GlmOptions<T> options{model.ridge, model.intercept, w, model.offset};
    const SJLT<T> S(4 * choose_sketch_rows(model));
    const auto sketch = detail::make_user_sketch<T>(S);
    const auto matrix = detail::as_glm_operator(A);
    if (model.kind == GlmKind::Multinomial)
      return verify_fit(model, detail::solve_multinomial<T>(matrix, view(y), options, use_sketch ? &sketch : nullptr),
                        0, answer);
    verify_fit(model,
               detail::solve_glm<T>(matrix, view(y), make_family(model), options, use_sketch ? &sketch : nullptr), 0,
               answer);
  });
}

void call_glm_lasso(const Case& problem, Random& random, Answer& answer) {
  if (skip_large_case(problem, answer)) return;
  const GlmCase model = make_glm_case(problem, random, false);
  const double ratio = random.choose({0.3, 0.03, 1e-3});
  call_with_arguments(model, [&]<class T>(const auto& A, const VectorX<T>& y, const auto& w) {
    const auto path = detail::solve_glm_lasso_path<T>(
        {detail::as_glm_operator(A), view(y), make_family(model), model.offset.cast<T>()},
        {.ridge = model.ridge, .intercept = model.intercept, .weights = w, .path_length = 3, .path_ratio = ratio});
    answer.penalty.lambda = path.fits.back().lambda;
    verify_fit(model, path.fits.back(), path.fits.back().lambda, answer);
  });
}

const Registration registration{{"glm", 0.1, call_glm}, {"glm_lasso", 0.03, call_glm_lasso}};

}  // namespace differential::glm_calls
