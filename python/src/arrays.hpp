#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include <nanobind/nanobind.h>

#include <sketchls/sketchls.hpp>

// Views of the matrices that `_input.py` has prepared. The caller keeps the Python objects alive.
namespace sketchls::python {

namespace nb = nanobind;

/// NumPy's code for the dtype of `Entry`.
template <detail::PlainData Entry>
inline constexpr const char* dtype_code = std::integral<Entry>   ? (sizeof(Entry) == 4 ? "i4" : "i8")
                                          : ComplexScalar<Entry> ? "c16"
                                          : sizeof(Entry) == 4   ? "f4"
                                                                 : "f8";

/// An array, through the buffer protocol. That takes a fraction of the time of `nb::ndarray`, which uses DLPack.
class AnyArray {
 public:
  explicit AnyArray(nb::handle array) {
    if (PyObject_GetBuffer(array.ptr(), &buffer_, PyBUF_RECORDS_RO) != 0) throw nb::python_error();
  }
  AnyArray(const AnyArray&) = delete;
  AnyArray& operator=(const AnyArray&) = delete;
  ~AnyArray() { PyBuffer_Release(&buffer_); }

  [[nodiscard]] Index ndim() const { return buffer_.ndim; }

  template <detail::PlainData Entry>
  [[nodiscard]] bool holds() const {
    const std::string_view format = buffer_.format;
    return buffer_.itemsize == sizeof(Entry) &&
           (std::integral<Entry> ? format.contains('i') || format.contains('l') || format.contains('q')
                                 : format.ends_with(sizeof(Entry) == 4 ? 'f' : 'd'));
  }

  /// The entries of a contiguous array.
  template <detail::PlainData Entry>
  [[nodiscard]] std::span<Entry> get_span() const {
    if (!holds<Entry>() || PyBuffer_IsContiguous(&buffer_, 'F') == 0)
      throw nb::type_error("an array was not converted");
    return {static_cast<Entry*>(buffer_.buf), buffer_.len / sizeof(Entry)};
  }

  /// A 1-dimensional array is one column.
  template <FloatingScalar T>
  [[nodiscard]] View<const T> view(std::string_view name, bool allows_vector, bool allows_matrix) const {
    const char* const expected = allows_vector && allows_matrix ? "1 or 2" : allows_vector ? "1" : "2";
    if (!(ndim() == 1 && allows_vector) && !(ndim() == 2 && allows_matrix))
      detail::reject(detail::format_message("{}.ndim must be {}, but is {}", name, expected, ndim()));
    if (!holds<T>()) throw nb::type_error("an array was not converted");
    const auto get_stride = [&](int axis) { return buffer_.strides[axis] / buffer_.itemsize; };
    const Index rows = buffer_.shape[0];
    return {static_cast<const T*>(buffer_.buf), rows, ndim() == 1 ? 1 : buffer_.shape[1], get_stride(0),
            ndim() == 1 ? rows : get_stride(1)};
  }

 private:
  Py_buffer buffer_{};
};

/// A NumPy array with a copy of `entries`, which are in column-major order.
template <detail::PlainData Entry>
nb::object make_array(const Entry* entries, nb::handle shape) {
  static const nb::handle make_empty = nb::object(nb::module_::import_("numpy").attr("empty")).release();
  static const nb::handle dtype = nb::module_::import_("numpy").attr("dtype")(dtype_code<Entry>).release();
  static const nb::handle order = nb::str("F").release();
  nb::object array = make_empty(shape, dtype, order);
  const std::span<Entry> destination = AnyArray(array).get_span<Entry>();
  std::copy_n(entries, destination.size(), destination.data());
  return array;
}

/// For a `std::vector`, or a plain Eigen vector or matrix.
template <std::copyable Container>
nb::object make_array(const Container& values) {
  if constexpr (requires { requires Container::ColsAtCompileTime != 1; }) {
    return make_array(values.data(), nb::make_tuple(values.rows(), values.cols()));
  } else {
    return make_array(values.data(), nb::int_(std::ssize(values)));
  }
}

template <int Cols, FloatingScalar T>
auto map_view(View<const T> A) {
  using Stride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  return Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Cols>, 0, Stride>(A.data, A.rows, A.cols,
                                                                             Stride(A.col_stride, A.row_stride));
}

/// An array, a tuple (rows, cols, is_row_major, indptr, indices, data) or a tuple (rows, cols, matvec, rmatvec).
template <FloatingScalar T>
class MatrixArgument {
 public:
  explicit MatrixArgument(nb::handle A) {
    if (!nb::isinstance<nb::tuple>(A)) {
      dense_ = AnyArray(A).view<T>("A", false, true);
    } else if (nb::len(A) == 4) {
      set_products(nb::cast<Index>(A[0]), nb::cast<Index>(A[1]), A[2], A[3]);
    } else {
      AnyArray(A[4]).holds<std::int32_t>() ? set_compressed<std::int32_t>(A) : set_compressed<std::int64_t>(A);
    }
  }

  [[nodiscard]] bool is_dense() const { return !factory_; }
  [[nodiscard]] auto map_dense() const { return map_view<Eigen::Dynamic>(dense_); }

  /// It does not need the GIL. With `keeps_columns`, a CSC matrix is not transposed.
  [[nodiscard]] OperatorPtr<T> make_operator(bool keeps_columns = false) const {
    return factory_ ? factory_(keeps_columns) : detail::make_dense_operator<T>(dense_, nullptr, nullptr);
  }

 private:
  void set_products(Index rows, Index cols, nb::handle matvec, nb::handle rmatvec) {
    const auto wrap_product = [](nb::handle product) {
      return [product](const VectorX<T>& x) {
        const nb::gil_scoped_acquire gil;
        const AnyArray y(product(make_array(x)));
        return detail::copy_to_vector<T>(y.get_span<T>().data(), std::ssize(y.get_span<T>()));
      };
    };
    factory_ = [A = std::make_shared<MatrixFree<T>>(rows, cols, wrap_product(matvec), wrap_product(rmatvec))](bool) {
      return A;
    };
  }

  template <std::integral StorageIndex>
  void set_compressed(nb::handle A) {
    const auto rows = nb::cast<Index>(A[0]);
    const auto cols = nb::cast<Index>(A[1]);
    const bool is_row_major = nb::cast<bool>(A[2]);
    const auto indptr = AnyArray(A[3]).get_span<StorageIndex>();
    const auto indices = AnyArray(A[4]).get_span<StorageIndex>();
    const auto data = AnyArray(A[5]).get_span<T>();
    factory_ = [=]([[maybe_unused]] bool keeps_columns) {
      detail::require(std::ssize(indptr) == (is_row_major ? rows : cols) + 1 && indptr.front() == 0 &&
                          std::ranges::is_sorted(indptr) &&
                          indptr.back() <= std::min(std::ssize(indices), std::ssize(data)),
                      "A.indptr does not match A.shape, A.indices and A.data");
      const auto map = [&]<int Order> {
        return Eigen::Map<const Eigen::SparseMatrix<T, Order, StorageIndex>>(rows, cols, indptr.back(), indptr.data(),
                                                                             indices.data(), data.data());
      };
      if (is_row_major) return as_operator(map.template operator()<Eigen::RowMajor>());
      const auto columns = map.template operator()<Eigen::ColMajor>();
      if constexpr (RealScalar<T>) {
        if (keeps_columns) return detail::as_column_operator(columns);
      }
      return as_operator(columns);
    };
  }

  View<const T> dense_;
  std::function<OperatorPtr<T>(bool)> factory_;
};

}  // namespace sketchls::python
