"""The manual's tables. `./run bench --publish` runs exactly the benchmarks that their cells name."""

from collections.abc import Sequence
from dataclasses import replace

from cells import (
    MISSING,
    Case,
    Row,
    Table,
    format_number,
    make_fastest_baseline_cell,
    make_method_cell,
    make_metric_cell,
    make_ratio_cell,
    make_speedup_cell,
    make_time_cell,
)

QR_BASELINES = ("dgels", "dgeqrt", "mkl_dgetsls")
SPARSE_BASELINES = ("cholmod", "spqr", "eigen_lscg")
LASSO_PREFIXES = ("", "path_", "cv_", "large_lambda_")
BASELINE_LABELS = {
    **{name: f"`{name}`" for name in ("dgels", "dgeqrt", "dgelsy", "sgels", "sgeqrt", "zgels", "zgeqrt", "RidgeCV")},
    "mkl_dgetsls": "MKL's `dgetsls`",
    "normal_equations": "BLAS normal equations",
    "eigen_cod": "Eigen's COD",
    "eigen_pivoted_qr": "Eigen's pivoted QR",
    "eigen_normal_equations": "Eigen's normal equations",
    "eigen_lscg": "Eigen's LSCG",
    "simplicial_ldlt": "Eigen's `SimplicialLDLT`",
    "spqr": "SuiteSparseQR",
    "cholmod": "CHOLMOD",
    "fixest": "fixest",
    "glmnet": "glmnet",
    "statsmodels_rlm": "statsmodels' `RLM`",
    **dict.fromkeys(("logistic", "poisson", "logistic_lbfgs", "logistic_newton_cg"), "scikit-learn"),
    **dict.fromkeys(("glum_logistic", "glum_poisson"), "glum"),
    "numpy": "NumPy",
    "scipy_gelsy": "SciPy's `gelsy`",
    "scipy_nnls": "SciPy's `nnls`",
    "scipy_lsq_linear": "SciPy's `lsq_linear`",
    "sklearn": "`SGDRegressor`",
    "sklearn_defaults": "scikit-learn, at its own looser tolerance",
    **{f"{prefix}gram_descent": "Gram descent" for prefix in LASSO_PREFIXES},
    **{
        f"{prefix}sklearn_lasso{suffix}": "scikit-learn"
        for prefix in LASSO_PREFIXES
        for suffix in ("", "_precompute", "_in_place", "_path", "_cv")
    },
}


def make_comparison_table(cases: Sequence[Case], subject_label: str) -> Table:
    rows: list[Row] = [
        [
            case.label,
            make_time_cell(case.subject_name),
            make_fastest_baseline_cell(case, BASELINE_LABELS),
            make_speedup_cell([case]),
        ]
        for case in cases
    ]
    return Table(["Problem", subject_label, "Fastest baseline", "Speed-up"], rows)


def make_baseline_times(case: Case, baselines: Sequence[str]) -> Row:
    return [make_time_cell(f"{case.problem}/{name}") if name in case.baselines else MISSING for name in baselines]


def make_dense_case(group: str, shape: str, condition: str, baselines: Sequence[str], variant: str = "") -> Case:
    """`variant` is the rest of the problem's name, such as ",coherent"."""
    label = f"{shape.replace('x', '×')}, κ = {condition}{variant.replace('rank', 'rank ').replace(',', ', ')}"
    return Case(label, f"{group}/{shape}/k{condition}{variant}", "lstsq_column_major", baselines)


def make_row_major_case(case: Case) -> Case:
    return replace(case, subject="lstsq_row_major")


DENSE_SHAPES = ("1000000x50", "500000x200", "100000x1000", "50000x2000")
DENSE = {
    condition: [make_dense_case("dense", shape, condition, QR_BASELINES) for shape in DENSE_SHAPES]
    for condition in ("1e2", "1e10")
}
NORMAL_EQUATIONS = [replace(case, baselines=["normal_equations"]) for case in DENSE["1e2"]]


def make_dense_table() -> Table:
    header = ["A", "`lstsq`", "Method", "`dgels`", "`dgeqrt`", "MKL's `dgetsls`", "Speed-up"]
    header += ["Speed-up, row-major", "Extra memory / A"]
    rows: list[Row] = [
        [
            case.label,
            make_time_cell(case.subject_name),
            make_method_cell(case.subject_name),
            *make_baseline_times(case, QR_BASELINES),
            make_speedup_cell([case]),
            make_speedup_cell([make_row_major_case(case)]),
            make_metric_cell(case.subject_name, "extra/A", "{:.2f}".format),
        ]
        for cases in DENSE.values()
        for case in cases
    ]
    return Table(header, rows)


TALL = [
    *(
        make_dense_case("tall", shape, condition, QR_BASELINES)
        for shape in ("333334x3", "100001x11", "10001x101", "30000x333")
        for condition in ("1e2", "1e10")
    ),
    make_dense_case("tall", "50000x257", "1e10", QR_BASELINES, ",coherent"),
    make_dense_case("tall", "50000x257", "1e6", ["dgelsy"], ",rank128"),
    make_dense_case("tall", "8000x1000", "1e6", QR_BASELINES),
    Case("`float`, 50000×257, κ = 1e5", "tall/float/50000x257/k1e5", "lstsq_column_major", ["sgels", "sgeqrt"]),
    Case("Complex, 100000×200, κ = 1e10", "complex/100000x200/k1e10", "lstsq_column_major", ["zgels", "zgeqrt"]),
]
SQUARE = [
    replace(make_dense_case("square", f"{rows}x3000", "1e9", ["dgeqrt"]), subject="lstsq")
    for rows in (3000, 6000, 15000)
]
SMALL = [
    *(
        make_dense_case("small", shape, "1e10", ["eigen_cod"])
        for shape in ("100x3", "100x10", "100x100", "301x37", "5000x7", "2000x100", "401x333", "20x500", "200x240")
    ),
    make_dense_case("small", "100x10", "1e0", ["eigen_cod"], ",rank7"),
    make_dense_case("small", "300x200", "1e6", ["eigen_cod"], ",rank120"),
    make_dense_case("small", "288x240", "1e2", ["eigen_cod"], ",rank44"),
    make_dense_case("small", "113x16", "1e2", ["eigen_cod"], ",rank10,scaled"),
]
TINY = [
    Case(f"{shape.replace('x', '×')}, with {label}", f"tiny/{shape}/k1e2", subject, ["eigen_pivoted_qr"])
    for shape in ("11x4", "64x8")
    for subject, label in (("weights", "weights"), ("ridge", "a ridge"), ("intercept", "an intercept"))
]


def make_ill_posed_case(family: str, shape: str, variant: str = "") -> Case:
    suffix = {"": "", ",exact": ", exact b", ",float": ", `float`", ",terms": ", weights and an intercept"}[variant]
    label = f"{family.capitalize()}, {shape.replace('x', '×')}{suffix}"
    return Case(label, f"ill_posed/{family}/{shape}{variant}", "lstsq", ["lapack"])


FEATURE_FAMILIES = ("tanh", "sine", "sigmoid", "gaussian", "multiquadric")
ILL_POSED_TALL = [
    *(
        make_ill_posed_case(family, shape, variant)
        for family, shape in zip(
            FEATURE_FAMILIES, ("30000x1500", "10000x1000", "20000x2000", "50000x800", "5000x500"), strict=True
        )
        for variant in ("", ",exact")
    ),
    make_ill_posed_case("multiquadric", "30000x3000"),
    make_ill_posed_case("tanh", "20000x1000", ",float"),
    make_ill_posed_case("gaussian", "20000x1000", ",terms"),
]
ILL_POSED_OTHER = [
    make_ill_posed_case(family, shape)
    for family, (m, n) in zip(
        FEATURE_FAMILIES, ((5000, 1500), (2000, 1000), (4000, 2000), (4000, 800), (3000, 500)), strict=True
    )
    for shape in (f"{m}x{n}", f"{n}x{m}")
]


def make_ill_posed_table() -> Table:
    rows: list[Row] = [
        [
            case.label,
            make_time_cell(case.subject_name),
            make_method_cell(case.subject_name),
            *make_baseline_times(case, ["lapack"]),
            make_speedup_cell([case]),
            make_metric_cell(case.subject_name, "residual_ratio", "{:.4f}".format),
            make_metric_cell(case.subject_name, "extra/A", "{:.2f}".format),
        ]
        for case in ILL_POSED_TALL + ILL_POSED_OTHER
    ]
    return Table(["A", "`lstsq`", "Method", "LAPACK", "Speed-up", "Residual / LAPACK's", "Extra memory / A"], rows)


OTHER_DENSE = [
    *(
        Case(
            f"{shape.replace('x', '×')}, κ = 1e10, {count} right-hand sides",
            f"multiple_rhs/{shape}/k1e10,{count}",
            "lstsq",
            ["dgels", "dgeqrt"],
        )
        for shape, count in (("20000x300", 2000), ("200x12", 100000))
    ),
    *(
        Case(
            f"A ridge of {ridge} on 20000×5000 random Fourier features",
            "fourier_ridge/20000x5000",
            f"ridge_{ridge}",
            ["normal_equations"],
        )
        for ridge in ("1e2", "1e0", "1e-2")
    ),
    *(
        Case(f"`{subject}`, 100000×100, κ = 1e6", "entry_point/100000x100/k1e6", subject, QR_BASELINES)
        for subject in ("preconditioned_ls", "matrix_free", "matrix_free_blocks")
    ),
]
PUBLIC_DATA = [
    *(
        Case(f"`{name}`", f"file/{name}", "lstsq", ["dgelsy", "eigen_cod"])
        for name in ("california_housing", "diamonds", "bike_hour", "winequality-white", "diabetes.tab")
    ),
    *(
        Case(f"`{name}`, sparse", f"file/{name}", "lstsq_column_major", ["spqr"])
        for name in ("illc1033", "well1850", "ash219", "lp_share1b", "Franz6_id1959_aug")
    ),
]


def make_tall_sparse_case(shape: str, condition: str, nonzeros_per_row: int) -> Case:
    """The normal equations and unpreconditioned iteration are accurate only at the small condition number."""
    return Case(
        f"{shape.replace('x', '×')}, κ = {condition}, {nonzeros_per_row} per row",
        f"sparse/{shape}/k{condition},{nonzeros_per_row}_per_row",
        "lstsq_column_major",
        ["spqr", "eigen_normal_equations", "eigen_lscg"] if condition == "1e2" else ["spqr"],
    )


TALL_SPARSE = [
    make_tall_sparse_case("500000x500", "1e2", 10),
    make_tall_sparse_case("500000x500", "1e10", 10),
    make_tall_sparse_case("100000x200", "1e6", 20),
    make_tall_sparse_case("100000x2000", "1e2", 2),
]
WITHOUT_SPQR = ("cholmod", "eigen_lscg")
SPARSE_FAMILIES = [
    Case(f"{description}, n = {columns}", f"family/{name}/{columns}", "lstsq", baselines)
    for description, name, columns, baselines in (
        ("Workers, firms, years and covariates, well mixed", "mixed_panel", 100000, ["eigen_lscg"]),
        ("The same, with moves only to nearby firms", "local_panel", 100000, SPARSE_BASELINES),
        ("Weighted differences in 2-D", "differences_2d", 300000, SPARSE_BASELINES),
        ("Weighted differences in 3-D", "differences_3d", 200000, WITHOUT_SPQR),
        ("Bicubic spline surface", "spline", 50000, SPARSE_BASELINES),
        ("Tomography", "tomography", 10000, WITHOUT_SPQR),
        ("Bundle adjustment", "bundle", 100000, SPARSE_BASELINES),
        ("Random, with columns in close pairs", "pairs", 10000, WITHOUT_SPQR),
    )
]
SPARSE_FILES = [
    Case(f"`{name}`, {shape}", f"sparse_file/{name}", "lstsq", SPARSE_BASELINES)
    for name, shape in (
        ("ken_13", "42659×28632"),
        ("pds_06", "29351×9881"),
        ("dfl001", "12230×6071"),
        ("nug15", "22275×6330"),
        ("ratings", "100836×10334"),
        ("manhattan", "16359×10500"),
        ("Maragal_2", "555×350"),
    )
]
ANY_MINIMISER = [replace(case, subject="any_minimiser") for case in SPARSE_FILES]
ILL_CONDITIONED = [
    Case(label, f"ill_conditioned/{name}", "lstsq", ["spqr", "cholmod"] if has_cholmod else ["spqr"])
    for label, name, has_cholmod in (
        ("Smoother, n = 50000, κ = 8e3", "smoother/50000/k8e3", True),
        ("Smoother, n = 5000, κ = 8e6", "smoother/5000/k8e6", False),
        ("Smoother, n = 500000, κ = 8e11", "smoother/500000/k8e11", False),
        ("1-D blur of 25 taps, n = 6001", "blur_1d/6001", False),
        ("1-D blur of 25 taps, n = 200000", "blur_1d/200000", False),
        ("2-D blur of 7×7 taps, n = 10000", "blur_2d/10000/7x7", True),
        ("2-D blur of 13×13 taps, n = 6400", "blur_2d/6400/13x13", False),
        ("Quadratic trends in years, n = 6610", "trends/6610/years", False),
        ("Linear trends in Unix seconds, n = 200010", "trends/200010/seconds", False),
    )
]
FLIGHTS = Case("Fixed effects on New York's flights", "flights/effects", "lstsq", ["fixest"])
REFACTORIZATION = Case(
    "A repeated `factorize` and `solve` on `manhattan`", "sparse_file/manhattan", "factorize", ["simplicial_ldlt"]
)


def make_sparse_table(cases: Sequence[Case]) -> Table:
    header = ["Problem", "`lstsq`", "Method", *(BASELINE_LABELS[name] for name in SPARSE_BASELINES)]
    rows: list[Row] = [
        [
            case.label,
            make_time_cell(case.subject_name),
            make_method_cell(case.subject_name),
            *make_baseline_times(case, SPARSE_BASELINES),
            make_speedup_cell([case]),
            make_ratio_cell(case.subject_name, f"{case.problem}/cholmod", "extra_MB")
            if "cholmod" in case.baselines
            else MISSING,
        ]
        for case in cases
    ]
    return Table([*header, "Speed-up", "Memory / CHOLMOD's"], rows)


LASSO_SINGLE = [
    Case(
        f"{shape.replace('x', '×')}, λ = 0.01·λ_max",
        f"lasso/{shape}",
        "lasso",
        ["gram_descent", "sklearn_lasso_precompute"],
    )
    for shape in ("500000x200", "100000x1000")
]
LASSO_PATHS = [
    *(
        Case(
            f"{shape.replace('x', '×')}, a path of 100 penalties",
            f"lasso/{shape}",
            "path_lasso",
            ["path_gram_descent", "path_sklearn_lasso_path"],
        )
        for shape in ("500000x200", "100000x1000")
    ),
    Case(
        "500000×200, cross-validation with 5 folds",
        "lasso/500000x200",
        "cv_lasso",
        ["cv_gram_descent", "cv_sklearn_lasso_cv"],
    ),
]
OTHER_LASSO = [
    *(
        Case(
            label,
            f"lasso/{problem}",
            f"{prefix}lasso",
            [f"{prefix}sklearn_lasso{suffix}" for suffix in ("", "_in_place")],
        )
        for label, problem, prefix in (
            ("Sparse 500000×2000, 20 per row, λ = 0.01·λ_max", "sparse_500000x2000", ""),
            ("1000×10000, λ = 0.01·λ_max", "1000x10000", ""),
            ("1000×10000, λ = 0.3·λ_max", "1000x10000", "large_lambda_"),
        )
    ),
    Case(
        "100×2000, correlated 0.99, a path with `l1_ratio` 0.1",
        "lasso/elastic_net_100x2000",
        "path_lasso",
        ["sklearn_defaults"],
    ),
]
BOUNDS = [
    Case(label, f"bounded/{problem}", "nnls", baselines)
    for label, problem, baselines in (
        ("Dense 200000×200, κ = 30", "200000x200", ["normal_equations"]),
        ("Dense 20000×1000, κ = 30", "20000x1000", ["normal_equations"]),
        ("10000 pixels, 198 bands and 4 materials", "unmixing_198x4", ["scipy_nnls"]),
        ("The same with 529 smooth, overlapping materials", "unmixing_198x529", ["scipy_nnls"]),
        ("Sparse 300000×100000, 6 per row", "sparse_300000x100000", ["scipy_lsq_linear"]),
        ("Deblurring 100000 samples", "deblurring_100000", []),
    )
]
RIDGE = [
    Case(shape.replace("x", "×"), f"ridge_cv/{shape}/k1e1", "ridge_cv", ["RidgeCV"])
    for shape in ("200000x200", "1000x20000")
]


DENSE_GLM = [
    Case(f"{label}, {shape.replace('x', '×')}", f"glm/{model}/{shape}", "glm", [model, f"glum_{model}"])
    for label, model in (("Logistic", "logistic"), ("Poisson", "poisson"))
    for shape in ("1000000x50", "300000x200", "60000x1000")
]
OTHER_GLM = [
    Case(label, f"glm/{problem}", "glm", baselines)
    for label, problem, baselines in (
        ("Ten classes, 60000×300, ridge 1", "multinomial/60000x300", ["logistic_lbfgs", "logistic_newton_cg"]),
        ("A logistic LASSO path, 100000×200", "path/100000x200", ["glmnet"]),
        ("Huber, 500000×100, Cauchy noise", "huber/500000x100", ["statsmodels_rlm"]),
        ("Poisson, 500000 rows, 5000 and 2000 indicators", "fixed_effects", ["fixest"]),
        ("Poisson, 200000 rows, 20000 and 2000 indicators, separated", "fixed_effects_separated", ["fixest"]),
        ("Poisson, 500000 rows, 8 categorical columns, ridge 1", "categorical", ["poisson", "glum_poisson"]),
        ("Logistic, 500000×50, 1 event in 1000", "rare_events/500000x50", ["logistic", "glum_logistic"]),
        ("Logistic, 100000×50, nearly separated", "nearly_separated/100000x50", ["logistic", "glum_logistic"]),
        ("Logistic, 300×10", "small/300x10", ["logistic", "glum_logistic"]),
    )
]
PYTHON_LSTSQ = [
    Case(shape.replace("x", "×") + suffix, f"python/lstsq/{kind}/{shape}", "sketchls", ["numpy", "scipy_gelsy"])
    for kind, suffix, shapes in (
        ("dense", "", ("11x4", "1000x20", "1000000x50", "200000x200", "40000x1000")),
        ("tanh", ", ill-posed", ("20000x500", "20000x1500")),
    )
    for shape in shapes
]


def make_estimator_table() -> Table:
    problems = {
        "442×10": "float64/442x10",
        "100000×200": "float64/100000x200",
        "The same in `float32`": "float32/100000x200",
        "Sparse 100000×500": "sparse/100000x500",
        "7352×561 in `float32`, 500 targets": "float32/7352x561",
    }
    multiple_targets = ("LinearRegression", "Ridge", "RidgeCV", "Lasso", "ElasticNet")
    rows: list[Row] = [
        [
            f"`{name}`",
            *(
                make_speedup_cell([Case(label, f"python/{name}/{problem}", "sketchls", ["scikit_learn"])])
                if name in multiple_targets or "targets" not in label
                else MISSING
                for label, problem in problems.items()
            ),
        ]
        for name in (*multiple_targets, "LassoCV", "LogisticRegression", "PoissonRegressor")
    ]
    return Table(["Estimator", *problems], rows)


def make_ridge_table() -> Table:
    rows: list[Row] = [
        [
            case.label,
            *(make_time_cell(f"{case.problem}/{name}") for name in ("ridge_path", "ridge_cv", "RidgeCV")),
            make_speedup_cell([case]),
            make_metric_cell(f"{case.problem}/RidgeCV", "error", "{:.0e}".format),
        ]
        for case in RIDGE
    ]
    header = ["A", "`ridge_path`", "`ridge_cv`", "`RidgeCV`", "Speed-up of `ridge_cv`", "Relative difference"]
    return Table(header, rows)


STANDARD_ERRORS = [
    *(
        Case(
            f"{shape.replace('x', '×')}, all classical errors",
            f"standard_errors/{shape}/k1e1",
            "classical",
            ["normal_equations"],
        )
        for shape in ("1000000x50", "200000x200", "20000x1000")
    ),
    Case("New York's flights, two clustered errors", "standard_errors/flights", "clustered", ["fixest"]),
]
STREAM = Case("500000×200, κ = 1e10, in blocks of 4096 rows", "stream/500000x200/k1e10", "one_pass", QR_BASELINES)


def make_gradient_table() -> Table:
    header = ["A", "A gradient step", "In fused products", "In passes", "5 epochs of `sgd`", "`SGDRegressor`"]
    header += ["Speed-up", "Residual of `sgd`", "Residual of `SGDRegressor`"]
    rows: list[Row] = [
        [
            f"{label}, {order.replace('_', '-')}",
            make_time_cell(f"{problem}/step_{order}"),
            make_ratio_cell(f"{problem}/step_{order}", f"{problem}/fused_{order}"),
            make_ratio_cell(f"{problem}/step_{order}", f"{problem}/pass"),
            make_time_cell(f"{problem}/sgd_{order}"),
            make_time_cell(f"{problem}/sklearn"),
            make_speedup_cell([Case(label, problem, f"sgd_{order}", ["sklearn"])]),
            *(
                make_metric_cell(f"{problem}/{name}", "residual", "{:.4f}".format)
                for name in (f"sgd_{order}", "sklearn")
            ),
        ]
        for label, problem in (
            ("Dense", "gradient/500000x200/k1e2"),
            ("Sparse", "gradient/500000x500/k1e2,10_per_row"),
        )
        for order in ("row_major", "column_major")
    ]
    return Table(header, rows)


def make_sampling_table() -> Table:
    problem = "sampling/500000x200/k1e2"
    row: Row = [
        "Dense, column-major",
        make_time_cell(f"{problem}/column_major"),
        make_metric_cell(f"{problem}/column_major", "residual", "{:.4f}".format),
        *(make_time_cell(f"{problem}/{name}") for name in ("lstsq", "dgels")),
    ]
    return Table(["A", "`row_sampling_ls`", "Its residual", "`lstsq`", "`dgels`"], [row])


def make_learned_table() -> Table:
    rows: list[Row] = [
        [label, *(make_time_cell(f"learned/{family}/50000x100/{name}") for family in ("shared", "same_columns"))]
        for label, name in (
            ("Training, once", "train"),
            ("`ihs`, learned sketch", "learned"),
            ("`ihs`, CountSketch", "count_sketch"),
            ("`ihs`, SJLT", "sjlt"),
            ("Conjugate gradients on the mean Gram matrix", "mean_gram"),
            ("`lstsq`, to full accuracy", "lstsq"),
        )
    ]
    return Table(["Method", "Columns mixed differently in each matrix", "Columns keep their meaning"], rows)


def make_readers_table() -> Table:
    rows: list[Row] = [
        [
            label,
            make_time_cell(f"readers/{name}/read"),
            *(make_metric_cell(f"readers/{name}/read", metric) for metric in ("MB_per_s", "extra/A")),
        ]
        for label, name in (
            ("Generated CSV", "random.csv"),
            ("Generated LIBSVM", "random.svm"),
            ("Generated Matrix Market", "random.mtx"),
            *((f"`{name}`", name) for name in ("california_housing.csv", "diamonds.csv", "a9a")),
        )
    ]
    return Table(["File", "Time", "MB/s", "Peak memory / matrix"], rows)


def make_mpi_table() -> Table:
    rows: list[Row] = []
    for condition in ("1e2", "1e10"):
        case = Case(f"100000×200, κ = {condition}", f"mpi/100000x200/k{condition}", "ranks_2", ["ranks_1"])
        rows.append(
            [
                case.label,
                make_method_cell(case.subject_name),
                make_time_cell(case.subject_name),
                make_speedup_cell([case]),
                make_metric_cell(case.subject_name, "messages", "{:.0f}".format),
                make_metric_cell(case.subject_name, "bytes", lambda value: format_number(value / 1e6)),
            ]
        )
    return Table(["A", "Method", "Two ranks", "Speed-up over one rank", "Messages", "MB"], rows)


def make_compile_table() -> Table:
    rows: list[Row] = [
        [label, make_time_cell(f"compile/{name}"), make_ratio_cell(f"compile/{name}", "compile/calls_eigen")]
        for label, name in (
            ("Calls Eigen's `completeOrthogonalDecomposition`", "calls_eigen"),
            ("Includes `sketchls.hpp` and calls `lstsq`", "calls_lstsq"),
            ("The same, linked to [`sketchls::compiled`](building.md#installing)", "calls_compiled_lstsq"),
            ("The same, including only `<sketchls/lstsq.hpp>`", "calls_compiled_lstsq_alone"),
        )
    ]
    return Table(["The file", "Time", "As a multiple of Eigen's"], rows)


def make_headline_table() -> Table:
    rows: list[Row] = [
        [label, baselines, make_speedup_cell(cases, min), make_speedup_cell(cases), make_speedup_cell(cases, max)]
        for label, baselines, cases in (
            ("[Tall dense](docs/performance.md#dense), κ = 1e2", "The BLAS normal equations", NORMAL_EQUATIONS),
            (
                "[Ill-posed](docs/performance.md#ill-posed-problems), from 10 rows per column",
                "`dgeqrt`, then `dgelsy`",
                ILL_POSED_TALL,
            ),
            ("The same with fewer rows, or wide", "`dgeqrt`, then `dgelsy`", ILL_POSED_OTHER),
            ("[Square to 5 rows per column](docs/performance.md#other-shapes), n = 3000", "`dgeqrt`", SQUARE),
            ("[Small dense](docs/performance.md#small-matrices)", "Eigen's orthogonal decomposition", SMALL),
            ("[Tall sparse](docs/performance.md#tall-sparse)", "SuiteSparseQR, Eigen", TALL_SPARSE),
            ("[Large sparse](docs/sparse.md#speed), generated", "CHOLMOD, SuiteSparseQR, Eigen", SPARSE_FAMILIES),
            ("[Ill-conditioned sparse](docs/sparse.md#speed)", "CHOLMOD, SuiteSparseQR", ILL_CONDITIONED),
            ("[Public sparse files](docs/sparse.md#speed)", "CHOLMOD, SuiteSparseQR, Eigen", SPARSE_FILES),
            ("The same with `minimum_norm = false`", "CHOLMOD, SuiteSparseQR, Eigen", ANY_MINIMISER),
            (
                "[Fixed effects](docs/sparse.md#speed), with and without errors",
                "fixest",
                [FLIGHTS, STANDARD_ERRORS[-1]],
            ),
            ("[Tall LASSO](docs/lasso.md#speed), one penalty", "Gram descent, scikit-learn", LASSO_SINGLE),
            ("Its paths and cross-validation", "Gram descent, scikit-learn", LASSO_PATHS),
            ("[Leave-one-out ridge](docs/ridge.md#speed), tall and wide", "scikit-learn", RIDGE),
            ("[Dense logistic and Poisson regression](docs/glm.md#speed)", "scikit-learn, glum", DENSE_GLM),
            ("[`lstsq` from Python](docs/python.md#speed), large", "NumPy, SciPy", PYTHON_LSTSQ[2:]),
        )
    ]
    return Table(["Other problems", "Against the fastest of", "Minimum", "Geometric mean", "Maximum"], rows)


# The groups run in the order of their first use here, so the README's come first.
TABLES = {
    "dense_headline": Table(
        ["", *(shape.replace("x", "×") for shape in DENSE_SHAPES)],
        [[f"κ = {condition}", *(make_speedup_cell([case]) for case in cases)] for condition, cases in DENSE.items()],
    ),
    "headline": make_headline_table(),
    "compile_time": make_compile_table(),
    "dense": make_dense_table(),
    "normal_equations": make_comparison_table(NORMAL_EQUATIONS, "`lstsq`"),
    "other_shapes": make_comparison_table(TALL + SQUARE, "`lstsq`"),
    "small": make_comparison_table(SMALL + TINY, "`lstsq`"),
    "ill_posed": make_ill_posed_table(),
    "other_dense": make_comparison_table(OTHER_DENSE, "sketchls"),
    "public_data": make_comparison_table(PUBLIC_DATA, "`lstsq`"),
    "tall_sparse": make_comparison_table(TALL_SPARSE, "`lstsq`"),
    "sparse_families": make_sparse_table(SPARSE_FAMILIES),
    "sparse_files": make_sparse_table(SPARSE_FILES),
    "any_minimiser": make_comparison_table(ANY_MINIMISER, "`lstsq`"),
    "ill_conditioned": make_comparison_table(ILL_CONDITIONED, "`lstsq`"),
    "sparse_applications": make_comparison_table([REFACTORIZATION, FLIGHTS], "sketchls"),
    "lasso": make_comparison_table(LASSO_SINGLE + LASSO_PATHS + OTHER_LASSO, "sketchls"),
    "bounds": make_comparison_table(BOUNDS, "`nnls`"),
    "ridge": make_ridge_table(),
    "glm": make_comparison_table(DENSE_GLM + OTHER_GLM, "sketchls"),
    "python_lstsq": make_comparison_table(PYTHON_LSTSQ, "`lstsq`"),
    "python_estimators": make_estimator_table(),
    "standard_errors": make_comparison_table(STANDARD_ERRORS, "sketchls"),
    "stream": make_comparison_table([STREAM], "Stream"),
    "gradient": make_gradient_table(),
    "sampling": make_sampling_table(),
    "readers": make_readers_table(),
    "mpi": make_mpi_table(),
    "learned": make_learned_table(),
    "machine": Table(
        ["Memory bandwidth, GB/s", "Matrix product in `double`, GFLOP/s"],
        [[make_metric_cell(f"machine/dense/{name}", "measured") for name in ("bandwidth", "flops")]],
    ),
}
