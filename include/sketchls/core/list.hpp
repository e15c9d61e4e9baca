#pragma once

#include <algorithm>
#include <concepts>
#include <initializer_list>
#include <vector>

#include <sketchls/core/concepts.hpp>

// An option that is a list takes a `std::vector`, an Eigen vector or braces.
namespace sketchls {
namespace detail {

/// An Eigen vector, array or expression with one row or one column, whose entries convert to T.
template <class V, class T>
concept EigenVectorOf =
    std::convertible_to<typename V::Scalar, T> && std::same_as<typename V::StorageKind, Eigen::Dense> &&
    (std::floating_point<T> || std::integral<typename V::Scalar>) && (V::IsVectorAtCompileTime != 0);

template <class T>
concept Number = std::is_arithmetic_v<T>;

}  // namespace detail

/// A list option with the interface of `std::vector<T>` that can also be assigned from an Eigen vector.
template <detail::Number T>
class List : public std::vector<T> {
 public:
  using std::vector<T>::vector;
  /// An empty list.
  List() = default;

  /// A copy of a `std::vector` of any numbers; of integers, if T is an integer.
  template <detail::Number U>
    requires std::floating_point<T> || std::integral<U>
  List(const std::vector<U>& values) : std::vector<T>(values.begin(), values.end()) {}

  /// A copy of an Eigen vector.
  template <detail::EigenVectorOf<T> V>
  List(const V& values) {
    const auto& entries = values.eval();
    this->reserve(entries.size());
    for (Index i = 0; i < entries.size(); ++i) this->push_back(static_cast<T>(entries(i)));
  }
};

/// A list option with the interface of an Eigen vector that can also be assigned from a `std::vector` or braces.
template <RealScalar T>
class VectorOption : public VectorX<T> {
 public:
  /// An empty list.
  VectorOption() = default;
  /// The listed values.
  VectorOption(std::initializer_list<T> values) : VectorOption(std::vector<T>(values)) {}

  /// A copy of a `std::vector` of any numbers.
  template <detail::Number U>
  VectorOption(const std::vector<U>& values) : VectorX<T>(values.size()) {
    std::copy(values.begin(), values.end(), this->data());
  }

  /// A copy of an Eigen vector, or of a matrix with one column.
  template <class V>
    requires std::convertible_to<typename V::Scalar, T> && std::same_as<typename V::StorageKind, Eigen::Dense>
  VectorOption(const V& values) : VectorX<T>(values.template cast<T>().matrix()) {}
};

}  // namespace sketchls
