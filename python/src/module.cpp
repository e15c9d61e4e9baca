// The extension module sketchls._core. The Python package converts the dtypes, and documents the functions.
#include <sstream>

#include <nanobind/stl/filesystem.h>

#include "interrupt.hpp"
#include "values.hpp"

namespace sketchls::python {
namespace {

/// Calls `function` with a value of the scalar type of `array`.
template <bool AllowsComplex, std::copy_constructible Function>
nb::any visit_scalar(const AnyArray& array, const Function& function) {
  if (array.holds<double>()) return nb::borrow<nb::any>(function(double{}));
  if (array.holds<float>()) return nb::borrow<nb::any>(function(float{}));
  if constexpr (AllowsComplex) return nb::borrow<nb::any>(function(std::complex<double>{}));
  throw nb::type_error("A and b must be real for this solver, but one of them is complex");
}

/// Converts a result, or its only column if b is a vector.
template <std::movable Fit>
nb::object convert_for_rhs(const Fit& result, const AnyArray& b, nb::handle family = {}) {
  if constexpr (requires { result.column(0); }) {
    if (b.ndim() == 1) return convert_result(result.column(0), family);
  }
  return convert_result(result, family);
}

/// The arguments of a solver. `extra` holds those between b and the options.
template <FloatingScalar T>
struct Call {
  MatrixArgument<T> A;
  const AnyArray& b;
  const nb::tuple& extra;
  const nb::dict& keywords;

  [[nodiscard]] View<const T> view_vector() const { return b.view<T>("b", true, false); }
  [[nodiscard]] auto map_vector() const { return map_view<1>(view_vector()); }
  [[nodiscard]] auto map_matrix() const { return map_view<Eigen::Dynamic>(b.view<T>("b", true, true)); }
  [[nodiscard]] OperatorPtr<T> make_solver_operator() const {
    return detail::add_factories_for<Operator<T>>(A.make_operator());
  }

  /// Calls `solve(options)` without the GIL.
  template <detail::VisitableOptions Options, std::invocable<const Options&> Solve>
  nb::object run(const Solve& solve, nb::handle family = {}) const {
    const auto options = load<Options>("options", keywords);
    return convert_for_rhs(run_interruptibly([&] { return solve(options); }), b, family);
  }
};

template <bool AllowsComplex, std::copy_constructible Solver>
void define_solver(nb::module_& module, const char* name, Solver solver) {
  module.def(name, [solver](nb::handle A, nb::handle b, const nb::tuple& extra, const nb::dict& keywords) {
    const AnyArray rhs(b);
    return visit_scalar<AllowsComplex>(
        rhs, [&]<class T>(T) { return solver(Call<T>{MatrixArgument<T>(A), rhs, extra, keywords}); });
  });
}

std::optional<Sketch> load_optional_sketch(nb::handle S) {
  return S.is_none() ? std::nullopt : std::optional(load_sketch_argument(S));
}

template <FloatingScalar T>
detail::UserSketch<T> make_user_sketch(const Sketch& sketch) {
  return std::visit([](const auto& S) { return detail::make_user_sketch<T>(S); }, sketch);
}

template <FloatingScalar T>
detail::ErasedSketch<T> erase_sketch(const std::optional<Sketch>& sketch) {
  return sketch ? std::visit([](const auto& S) { return detail::erase_sketch<T>(S); }, *sketch) : nullptr;
}

/// Evaluates an expression in `options` without the GIL, and converts its result.
#define SKETCHLS_RUN(Options, ...) call.template run<Options>([&](const auto& options) { return __VA_ARGS__; })

void define_least_squares(nb::module_& module) {
  define_solver<true>(module, "lstsq", []<class T>(const Call<T>& call) {
    if (call.A.is_dense() && call.b.ndim() == 1)
      return SKETCHLS_RUN(LstsqOptions<T>, lstsq(call.A.map_dense(), call.map_vector(), options));
    return SKETCHLS_RUN(LstsqOptions<T>, lstsq(*call.A.make_operator(), call.map_matrix(), options));
  });
  define_solver<false>(module, "bounded_lstsq", []<class T>(const Call<T>& call) {
    const Bounds bounds = load_bounds({"bounds", "a Bounds", call.extra[0]});
    return SKETCHLS_RUN(LstsqOptions<T>, bounded_lstsq(*call.A.make_operator(), call.map_matrix(), bounds, options));
  });
  define_solver<false>(module, "ridge_path", []<class T>(const Call<T>& call) {
    if (call.b.ndim() == 1)
      return SKETCHLS_RUN(RidgeOptions<T>, ridge_path(*call.A.make_operator(), call.map_vector(), options));
    return SKETCHLS_RUN(RidgeOptions<T>, ridge_path(*call.A.make_operator(), call.map_matrix(), options));
  });
  define_solver<false>(module, "ridge_cv", []<class T>(const Call<T>& call) {
    return SKETCHLS_RUN(RidgeOptions<T>, ridge_cv(*call.A.make_operator(), call.map_matrix(), options));
  });
  define_solver<false>(module, "lasso", []<class T>(const Call<T>& call) {
    const auto lambda = load<double>("lambda_", call.extra[0]);
    return SKETCHLS_RUN(LassoOptions<T>, lasso(*call.A.make_operator(true), call.map_vector(), lambda, options));
  });
  define_solver<false>(module, "lasso_path", []<class T>(const Call<T>& call) {
    return SKETCHLS_RUN(LassoOptions<T>, lasso_path(*call.A.make_operator(true), call.map_vector(), options));
  });
  define_solver<false>(module, "lasso_cv", []<class T>(const Call<T>& call) {
    return SKETCHLS_RUN(LassoOptions<T>, lasso_cv(*call.A.make_operator(), call.map_vector(), options));
  });
}

/// Calls `solve(data, options)` for the family and the offset in `call.extra`.
template <RealScalar T, std::copy_constructible Solve>
nb::object run_glm_lasso(const Call<T>& call, const Solve& solve) {
  const Family family = load_family(call.extra[0]);
  const auto offset = call.extra[1].is_none() ? VectorOption<T>() : load<VectorOption<T>>("offset", call.extra[1]);
  const auto make_data = [&]<class Chosen>(const OperatorPtr<T>& A, const Chosen& chosen) -> detail::GlmLassoData<T> {
    if constexpr (GlmFamily<Chosen>)
      return detail::make_glm_lasso_data<T>(detail::as_glm_operator(*A), call.view_vector(), chosen, offset);
    detail::reject("family cannot be Multinomial with an l1 penalty");
  };
  const auto run = [&](const LassoOptions<T>& options) {
    const OperatorPtr<T> A = call.A.make_operator();
    return solve(std::visit([&](const auto& chosen) { return make_data(A, chosen); }, family), options);
  };
  return call.template run<LassoOptions<T>>(run, call.extra[0]);
}

void define_glm(nb::module_& module) {
  define_solver<false>(module, "glm", []<class T>(const Call<T>& call) {
    const auto S = load_optional_sketch(call.extra[1]);
    const auto sketch = S ? make_user_sketch<T>(*S) : detail::UserSketch<T>{};
    const auto fit = [&](const auto& family) {
      const auto run = [&](const GlmOptions<T>& options) {
        const OperatorPtr<T> A = call.A.make_operator();
        detail::check_glm_call(*A, call.view_vector(), family, options);
        return detail::fit_family(detail::as_glm_operator(*A), call.view_vector(), family, options,
                                  S ? &sketch : nullptr);
      };
      return call.template run<GlmOptions<T>>(run, call.extra[0]);
    };
    return std::visit(fit, load_family(call.extra[0]));
  });
  define_solver<false>(module, "glm_lasso", []<class T>(const Call<T>& call) {
    return run_glm_lasso(call,
                         [lambda = load<double>("lambda_", call.extra[2])](const auto& data, const auto& options) {
                           return detail::solve_glm_lasso<T>(data, lambda, options);
                         });
  });
  define_solver<false>(module, "glm_lasso_path", []<class T>(const Call<T>& call) {
    return run_glm_lasso(call, &detail::solve_glm_lasso_path<T>);
  });
  define_solver<false>(module, "glm_lasso_cv", []<class T>(const Call<T>& call) {
    return run_glm_lasso(call, &detail::solve_glm_lasso_cv<T>);
  });
}

void define_sketching(nb::module_& module) {
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SKETCHLS_DEFINE_SKETCHED(name, Options, solve)                                                               \
  define_solver<true>(module, name, []<class T>(const Call<T>& call) {                                               \
    const auto S = load_optional_sketch(call.extra[0]);                                                              \
    return SKETCHLS_RUN(                                                                                             \
        Options<T>, detail::solve<T>(call.make_solver_operator(), call.view_vector(), erase_sketch<T>(S), options)); \
  })
  // NOLINTEND(bugprone-macro-parentheses)
  SKETCHLS_DEFINE_SKETCHED("sketch_and_solve", SketchAndSolveOptions, solve_sketched);
  SKETCHLS_DEFINE_SKETCHED("preconditioned_ls", PreconditionedOptions, solve_preconditioned);
  SKETCHLS_DEFINE_SKETCHED("gradient_descent", GradientDescentOptions, solve_gradient_descent);
  SKETCHLS_DEFINE_SKETCHED("sgd", SgdOptions, solve_sgd);
  define_solver<true>(module, "row_sampling_ls", []<class T>(const Call<T>& call) {
    return SKETCHLS_RUN(RowSamplingOptions, row_sampling_ls(*call.A.make_operator(), call.map_vector(), options));
  });
  define_solver<true>(module, "ihs", []<class T>(const Call<T>& call) {
    const Sketch S = load_sketch_argument(call.extra[0]);
    return SKETCHLS_RUN(IhsOptions<T>, detail::solve_ihs<T>(call.A.make_operator(), call.view_vector(),
                                                            make_user_sketch<T>(S), options));
  });
  define_solver<false>(module, "regularized_ihs", []<class T>(const Call<T>& call) {
    const Sketch S = load_sketch_argument(call.extra[0]);
    const AnyRegularizer regularizer = load_regularizer(call.extra[1]);
    return call.template run<IhsOptions<T>>([&](const auto& options) {
      const OperatorPtr<T> A = call.A.make_operator();
      const auto solve = [&](const auto& h) {
        return detail::solve_regularized_ihs<T>(A, call.view_vector(), make_user_sketch<T>(S), {h, A->cols()}, options);
      };
      return std::visit(solve, regularizer);
    });
  });
  // b gives only the scalar type.
  define_solver<true>(module, "apply_sketch", []<class T>(const Call<T>& call) {
    const auto S = load_optional_sketch(call.extra[0]);
    return make_array(run_interruptibly([&] { return erase_sketch<T>(S)(*call.A.make_operator(), {}); }));
  });
}

nb::object export_sketch(const LearnedSketch<>& S) {
  return nb::make_tuple(S.rows(), make_array(S.positions()), make_array(S.values()),
                        nb::make_tuple(S.distortion().low, S.distortion().high));
}

void define_learning(nb::module_& module) {
  module.def("check_sketch", [](nb::handle S) { static_cast<void>(load_sketch_argument(S)); });
  module.def("check_family", [](nb::handle family) { static_cast<void>(load_family(family)); });
  module.def("learn_sketch", [](const nb::list& matrices, const nb::list& right_hand_sides, nb::handle scalar,
                                nb::handle d, const nb::dict& keywords) {
    return visit_scalar<false>(AnyArray(scalar), [&]<class T>(T) {
      std::vector<OperatorPtr<T>> operators;
      for (const nb::handle A : matrices) operators.push_back(MatrixArgument<T>(A).make_operator());
      std::vector<detail::DenseArgument<T>> vectors;
      for (const nb::handle b : right_hand_sides)
        vectors.emplace_back(map_view<1>(AnyArray(b).view<T>("each of right_hand_sides", true, false)));
      const auto rows = load<Index>("d", d);
      const auto options = load<LearnOptions>("options", keywords);
      const auto S = run_interruptibly([&] { return detail::train_sketch<T>(operators, vectors, rows, options); });
      return export_sketch({S.rows(), S.positions(), S.values(), S.distortion()});
    });
  });
  module.def("save_sketch", [](nb::handle S, const std::filesystem::path& path) {
    save_sketch(std::get<LearnedSketch<>>(load_sketch_argument(S)), path);
  });
  module.def("load_sketch",
             [](const std::filesystem::path& path) { return nb::borrow<nb::any>(export_sketch(load_sketch(path))); });
}

template <FloatingScalar T>
void define_classes(nb::module_& module, const char* solver_name, const char* stream_name) {
  struct Solver {
    OperatorPtr<T> A;
    LeastSquaresSolver<Operator<T>> solver;
  };
  nb::class_<Solver>(module, solver_name)
      .def("__init__",
           [](Solver* self, nb::handle A, const nb::dict& keywords) {
             const MatrixArgument<T> matrix(A);
             Solver solver{nullptr, LeastSquaresSolver<Operator<T>>(load<LstsqOptions<T>>("options", keywords))};
             run_interruptibly([&] { solver.solver.compute(*(solver.A = matrix.make_operator())); });
             new (self) Solver(std::move(solver));
           })
      .def("fit",
           [](const Solver& self, nb::handle b) {
             const auto B = map_view<Eigen::Dynamic>(AnyArray(b).view<T>("b", true, true));
             return convert_for_rhs(run_interruptibly([&] { return self.solver.fit(B); }), AnyArray(b));
           })
      .def("covariance",
           [](const Solver& self, nb::handle b, const nb::dict& keywords) {
             const auto options = load<CovarianceOptions>("options", keywords);
             const auto vector = map_view<1>(AnyArray(b).view<T>("b", true, false));
             return make_array(run_interruptibly([&] { return self.solver.covariance(vector, options); }));
           })
      .def("rank", [](const Solver& self) { return run_interruptibly([&] { return self.solver.rank(); }); });

  // An exception would invalidate a stream that is being modified, so only `solve` is interruptible.
  using Stream = StreamingLeastSquares<T>;
  nb::class_<Stream>(module, stream_name)
      .def(nb::init<const Stream&>())
      .def(
          "__init__",
          [](Stream* self, nb::handle n, nb::handle sketch, const nb::dict& keywords) {
            const auto cols = load<Index>("n", n);
            const auto options = load<StreamingOptions>("options", keywords);
            const auto construct = [&](const auto&... S) { new (self) Stream(cols, S..., options); };
            sketch.is_none() ? construct() : std::visit(construct, load_sketch_argument(sketch));
          },
          nb::arg().none(), nb::arg().none(), nb::arg())
      .def(
          "add_rows",
          [](Stream& self, nb::handle A, nb::handle b, nb::handle weights) {
            using Weights = VectorOption<RealOf<T>>;
            const MatrixArgument<T> matrix(A);
            const Weights values = weights.is_none() ? Weights() : load<Weights>("weights", weights);
            const auto vector = map_view<1>(AnyArray(b).view<T>("b", true, false));
            const nb::gil_scoped_release release;
            self.add_rows(*matrix.make_operator(), vector, values);
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def(
          "forget", [](Stream& self, nb::handle factor) { self.forget(load<double>("factor", factor)); },
          nb::arg().none())
      .def("merge", &Stream::merge, nb::call_guard<nb::gil_scoped_release>())
      .def("solve",
           [](const Stream& self) { return convert_result(run_interruptibly([&] { return self.solve(); }), {}); })
      .def("rows", &Stream::rows)
      .def("cols", &Stream::cols);
}

/// Takes the names from the enumerators themselves, so that their order does not matter.
#define SKETCHLS_DEFINE_ENUM(Enum, doc, ...)                   \
  [&] {                                                        \
    using enum Enum;                                           \
    nb::enum_<Enum> type(module, #Enum, doc);                  \
    std::istringstream names(#__VA_ARGS__);                    \
    for (std::string name; const Enum value : {__VA_ARGS__}) { \
      std::getline(names >> std::ws, name, ',');               \
      type.value(name.c_str(), value);                         \
    }                                                          \
  }()

void define_enums(nb::module_& module) {
  SKETCHLS_DEFINE_ENUM(Status, "Why a solver stopped.", Converged, Approximate, IterationLimit, Stalled, Diverged,
                       Stopped, Unbounded);
  SKETCHLS_DEFINE_ENUM(Method, "The algorithm that produced a solution.", Automatic, GramShort, GramFloat, Gram,
                       SketchGram, SketchQR, CholeskyQR, TallQR, Nystrom, SparseCholesky, ApproximateCholesky,
                       ColumnScaling, SketchAndSolve, RowSampling, DirectPreconditioned, GradientDescent,
                       StochasticGradient, IterativeHessianSketch, CoordinateDescent, ProjectedNewton, SparseQR);
  SKETCHLS_DEFINE_ENUM(Sampling, "The probabilities with which rows are drawn.", Uniform, RowNorms, PartiallyBiased,
                       Leverage);
  SKETCHLS_DEFINE_ENUM(StepRule, "The step of ihs.", Unit, HeavyBall, LineSearch, Conjugate);
  SKETCHLS_DEFINE_ENUM(SgdVariant, "The algorithm of sgd.", VarianceReduced, Averaged, Plain);
  SKETCHLS_DEFINE_ENUM(Optimiser, "The update rule of learn_sketch.", Adam, PlainStep);
}

}  // namespace
}  // namespace sketchls::python

NB_MODULE(_core, module) {
  using namespace sketchls::python;
  InterruptibleScope::install_hooks();
  nb::set_leak_warnings(false);  // the cached Python types are never released
  module.attr("version") = SKETCHLS_VERSION;
  module.attr("default_seed") = sketchls::default_seed;
  define_enums(module);
  define_least_squares(module);
  define_glm(module);
  define_sketching(module);
  define_learning(module);
  define_classes<double>(module, "Solver_float64", "Stream_float64");
  define_classes<float>(module, "Solver_float32", "Stream_float32");
  define_classes<std::complex<double>>(module, "Solver_complex128", "Stream_complex128");
}
