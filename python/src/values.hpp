#pragma once

#include <optional>
#include <string>
#include <variant>

#include <nanobind/stl/complex.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arrays.hpp"

// Conversions of options, sketches, families and regularizers from Python, and of results to Python.
namespace sketchls::python {

inline nb::object get_result_type(const char* name) {
  static const nb::handle module = nb::module_::import_("sketchls._results").release();
  return module.attr(name);
}

[[noreturn]] inline void reject_type(std::string_view name, std::string_view expected, nb::handle value) {
  const nb::str type = nb::inst_name(value);
  throw nb::type_error(detail::format_message("{} must be {}, but is a {}", name, expected, type.c_str()).c_str());
}

/// The entries of an array option, which `_input.py` converts to `Entry`.
template <int Cols, detail::PlainData Entry>
Eigen::Matrix<Entry, Eigen::Dynamic, Cols> load_array(std::string_view name, nb::handle value) {
  static const nb::handle convert =
      nb::object(nb::module_::import_("sketchls._input").attr("convert_option")).release();
  const nb::object array = convert(name, value, dtype_code<Entry>, Cols != 1);
  const auto entries = AnyArray(array).get_span<Entry>();
  const auto rows = static_cast<Index>(nb::len(array));  // positive
  return Eigen::Matrix<Entry, Eigen::Dynamic, Cols>::Map(entries.data(), rows, std::ssize(entries) / rows);
}

/// A callback continues the solve unless it returns a false value other than None.
inline bool should_continue(nb::handle value) { return value.is_none() || nb::bool_(value); }

template <std::copyable Value>
void load_value(std::string_view name, nb::handle source, Value& value) {
  if constexpr (std::same_as<Value, bool>) {
    double number = 0;
    if (!nb::try_cast(source, number) || (number != 0 && number != 1)) reject_type(name, "True or False", source);
    value = number != 0;
  } else if constexpr (std::integral<Value>) {
    if (PyIndex_Check(source.ptr()) == 0) reject_type(name, "an integer", source);
    if (!nb::try_cast(source, value))
      detail::reject(detail::format_message("{} is out of range: {}", name, nb::repr(source).c_str()));
  } else if constexpr (std::floating_point<Value>) {
    if (!nb::try_cast(source, value)) reject_type(name, "a real number", source);
  } else if constexpr (std::is_enum_v<Value>) {
    const nb::object members = nb::cast(Value{}).type().attr("__members__");
    if (nb::try_cast(nb::isinstance<nb::str>(source) ? members.attr("get")(source) : source, value, false)) return;
    detail::reject(detail::format_message("{} must be one of {}, but is {}", name, nb::repr(nb::list(members)).c_str(),
                                          nb::repr(source).c_str()));
  } else if constexpr (requires { value.has_value(); }) {
    load_value(name, source, value.emplace());
  } else if constexpr (requires { value.target_type(); }) {
    if (PyCallable_Check(source.ptr()) == 0) reject_type(name, "callable", source);
    value = [source](const auto& progress) {
      const nb::gil_scoped_acquire gil;
      if constexpr (requires { progress.x; }) {
        const nb::object x = make_array(progress.x);
        return should_continue(source(get_result_type("Progress")(progress.iteration, progress.error, x)));
      } else {
        const nb::object type = get_result_type("TrainingProgress");
        return should_continue(source(type(progress.step, progress.batch_loss, progress.validation_loss)));
      }
    };
  } else if constexpr (requires { Value::ColsAtCompileTime; }) {
    value = load_array<Value::ColsAtCompileTime, typename Value::Scalar>(name, source);
  } else if constexpr (detail::VisitableOptions<Value>) {
    if (!nb::isinstance<nb::dict>(source)) reject_type(name, "a dict", source);
    for (const auto [key, item] : nb::borrow<nb::dict>(source)) {
      const nb::str keyword(key);
      bool is_known = false;
      detail::for_each_option(value,
                              [&, text = std::string_view(keyword.c_str())](std::string_view option, auto& field) {
                                is_known = is_known || option == text;
                                if (option == text && !item.is_none()) load_value(option, item, field);
                              });
      if (is_known) continue;
      std::string message = detail::format_message("unexpected option '{}'. The options are:", keyword.c_str());
      detail::for_each_option(value, [&](std::string_view option, const auto&) { message.append(" ").append(option); });
      throw nb::type_error(message.c_str());
    }
  } else {
    value = load_array<1, typename Value::value_type>(name, source);
  }
}

template <std::copyable Value>
Value load(std::string_view name, nb::handle source) {
  Value value{};
  load_value(name, source, value);
  return value;
}

/// A dataclass of `_parameters.py`.
class Parameters {
 public:
  Parameters(std::string_view name, std::string_view expected, nb::handle object)
      : name_(name), expected_(expected), object_(object), kind_(nb::getattr(object, "_kind", nb::none())) {}

  [[nodiscard]] bool is(const char* kind) const { return kind_.equal(nb::str(kind)); }
  [[nodiscard]] bool has_value(const char* field) const { return !object_.attr(field).is_none(); }
  template <std::copyable Value = double>
  [[nodiscard]] Value get(const char* field) const {
    return load<Value>(field, object_.attr(field));
  }
  [[noreturn]] void reject() const { reject_type(name_, expected_, object_); }

 private:
  std::string_view name_;
  std::string_view expected_;
  nb::handle object_;
  nb::object kind_;
};

using Sketch = std::variant<GaussianSketch<>, SJLT<>, SRHT<>, RowSampling<>, LearnedSketch<>>;
using Family = std::variant<Binomial, Multinomial, Poisson, Gamma, Tweedie, Huber>;
using AnyRegularizer = std::variant<Bounds, L1Penalty, ElasticNet, L1Ball, Simplex>;

inline Sketch load_sketch_argument(nb::handle object) {
  const Parameters S("S", "a sketch", object);
  if (S.is("GaussianSketch")) return GaussianSketch<>(S.get<Index>("rows"), S.get<Seed>("seed"));
  if (S.is("CountSketch")) return CountSketch<>(S.get<Index>("rows"), S.get<Seed>("seed"));
  if (S.is("SJLT")) return SJLT<>(S.get<Index>("rows"), S.get<Seed>("seed"), S.get<Index>("nonzeros"));
  if (S.is("SRHT")) return SRHT<>(S.get<Index>("rows"), S.get<Seed>("seed"));
  if (S.is("RowSampling")) return RowSampling<>(S.get<Index>("rows"), S.get<Seed>("seed"), S.get<Sampling>("sampling"));
  if (!S.is("LearnedSketch")) S.reject();
  const auto distortion = S.get<List<double>>("distortion");
  detail::require_size("distortion", std::ssize(distortion), "entries", 2, "low and high");
  return LearnedSketch<>(S.get<Index>("rows"), S.get<List<std::int32_t>>("positions"), S.get<List<double>>("values"),
                         {distortion[0], distortion[1]});
}

inline Family load_family(nb::handle object) {
  const Parameters family("family", "a family such as Binomial()", object);
  if (family.is("Binomial")) return Binomial{};
  if (family.is("Multinomial")) return Multinomial{};
  if (family.is("Poisson")) return Poisson{};
  if (family.is("Gamma")) return Gamma{};
  if (family.is("Tweedie")) return Tweedie(family.get("power"));
  if (!family.is("Huber")) family.reject();
  return family.has_value("delta") ? Huber(family.get("delta")) : Huber{};
}

inline Bounds load_bounds(const Parameters& bounds) {
  if (!bounds.is("Bounds")) bounds.reject();
  const auto load_side = [&](const char* name) {
    const auto values = bounds.get<VectorX<double>>(name);
    return values.size() == 1 ? Bounds::Side(values[0]) : Bounds::Side(values);
  };
  return {load_side("lower"), load_side("upper")};
}

inline AnyRegularizer load_regularizer(nb::handle object) {
  const Parameters h("h", "a regularizer such as L1Penalty(1.0)", object);
  if (h.is("L1Penalty")) return L1Penalty{h.get("lambda_")};
  if (h.is("ElasticNet")) return ElasticNet{h.get("l1"), h.get("l2")};
  if (h.is("L1Ball")) return L1Ball{h.get("radius")};
  if (h.is("Simplex")) return Simplex{h.get("total")};
  return load_bounds(h);
}

/// Bypasses the constructor of the named tuple, which is written in Python.
inline nb::object make_attempt(const Attempt& attempt) {
  static const nb::handle type = get_result_type("Attempt").release();
  static const nb::handle construct = nb::object(nb::tuple().type().attr("__new__")).release();
  return construct(type, nb::make_tuple(attempt.method, attempt.reason, attempt.iterations, attempt.passes));
}

/// An instance of the class of `_results.py` that has the members of `result`. It does not call `__init__`, for speed.
template <std::movable Fit>
nb::object convert_result(const Fit& result, nb::handle family) {
  constexpr bool is_glm = requires { result.deviance; };
  const char* const name = requires { result.fits; }          ? "Path"
                           : requires { result.path; }        ? (is_glm ? "GlmLassoCvResult" : "LassoCvResult")
                           : requires { result.lambda; }      ? (is_glm ? "GlmLassoResult" : "LassoResult")
                           : requires { result.mean_error; }  ? "RidgeCvResult"
                           : requires { result.ridge; }       ? "RidgeResult"
                           : requires { result.duality_gap; } ? "IhsResult"
                           : is_glm                           ? "GlmResult"
                                                              : "Result";
  static const nb::handle type = get_result_type(name).release();
  const auto object = nb::steal(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0));  // NOLINT
  if (!object.is_valid()) throw nb::python_error();
  const auto convert_value = [&]<class Value>(this const auto& self, const Value& value) -> nb::object {
    if constexpr (std::same_as<Value, Attempt>) {
      return make_attempt(value);
    } else if constexpr (requires { value.converged(); }) {
      return convert_result(value, family);
    } else if constexpr (requires { value.front().method; }) {
      nb::list items;
      for (const auto& item : value) items.append(self(item));
      return items;
    } else if constexpr (requires { value.data(); } && !std::same_as<Value, std::string>) {
      return make_array(value);
    } else {
      return nb::cast(value);
    }
  };
#define SKETCHLS_COPY_AS(member, python_name)                              \
  if constexpr (requires { result.member; }) {                             \
    static const nb::handle key = PyUnicode_InternFromString(python_name); \
    nb::setattr(object, key, convert_value(result.member));                \
  }
#define SKETCHLS_COPY(member) SKETCHLS_COPY_AS(member, #member)
  // clang-format off
  SKETCHLS_COPY(status) SKETCHLS_COPY(method) SKETCHLS_COPY(iterations) SKETCHLS_COPY(rank) SKETCHLS_COPY(attempts)
  SKETCHLS_COPY(sketch_replaced) SKETCHLS_COPY(reason) SKETCHLS_COPY(x) SKETCHLS_COPY(intercept)
  SKETCHLS_COPY(residual_norm) SKETCHLS_COPY(backward_error) SKETCHLS_COPY(r_squared) SKETCHLS_COPY(ridge)
  SKETCHLS_COPY(ridges) SKETCHLS_COPY(leave_one_out) SKETCHLS_COPY(folds) SKETCHLS_COPY(mean_error) SKETCHLS_COPY(best)
  SKETCHLS_COPY_AS(lambda, "lambda_") SKETCHLS_COPY(duality_gap) SKETCHLS_COPY(relative_gap) SKETCHLS_COPY(fits)
  SKETCHLS_COPY(path) SKETCHLS_COPY(standard_error) SKETCHLS_COPY(fold_error) SKETCHLS_COPY(sparsest)
  SKETCHLS_COPY(deviance) SKETCHLS_COPY(null_deviance) SKETCHLS_COPY(dispersion) SKETCHLS_COPY(separated_rows)
  if constexpr (requires { result.standard_errors; }) {
    if (result.standard_errors.size() > 0) { SKETCHLS_COPY(standard_errors) SKETCHLS_COPY(intercept_standard_error) }
  }
  if constexpr (requires { result.covariance; }) {
    if (result.covariance.size() > 0) { SKETCHLS_COPY(covariance) }
  }
  // clang-format on
  if (is_glm) object.attr("family") = family;
  return object;
}

}  // namespace sketchls::python
