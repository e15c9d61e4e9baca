#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/parallel.hpp>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace sketchls::detail {

/// Requests huge pages for a large, untouched allocation: faulting it in by small pages costs several passes over it.
SKETCHLS_NOINLINE inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = std::size_t{1} << 21U;
  if (bytes < 2 * huge_page || std::align(huge_page, huge_page, data, bytes) == nullptr) return;
  madvise(data, bytes / huge_page * huge_page, MADV_HUGEPAGE);  // only a hint, so a failure is ignored
#endif
}

template <FloatingScalar T>
SKETCHLS_NOINLINE MatrixX<T> make_uninitialised_matrix(Index rows, Index cols) {
  MatrixX<T> matrix(rows, cols);
  prefer_huge_pages(matrix.data(), sizeof(T) * static_cast<std::size_t>(matrix.size()));
  return matrix;
}

template <FloatingScalar T>
VectorX<T> make_uninitialised_vector(Index size) {
  VectorX<T> vector(size);
  prefer_huge_pages(vector.data(), sizeof(T) * static_cast<std::size_t>(size));
  return vector;
}

/// Zeroed on all threads, which then share the page faults.
template <FloatingScalar T>
SKETCHLS_NOINLINE MatrixX<T> make_zero_matrix(Index rows, Index cols) {
  MatrixX<T> matrix = make_uninitialised_matrix<T>(rows, cols);
  const Index grain = choose_block_size(4 * compute_grain_size(1), compute_grain_size(4),
                                        [&](Index size) { return matrix.size() / size; });
  parallel_ranges(matrix.size(), grain, [&](Index i, Index count) { std::fill_n(matrix.data() + i, count, T{0}); });
  return matrix;
}

template <FloatingScalar T>
SKETCHLS_NOINLINE VectorX<T> make_constant_vector(Index size, T value) {
  VectorX<T> vector = make_uninitialised_vector<T>(size);
  std::fill_n(vector.data(), size, value);
  return vector;
}

template <FloatingScalar T>
SKETCHLS_NOINLINE VectorX<T> copy_to_vector(const T* entries, Index size) {
  VectorX<T> vector = make_uninitialised_vector<T>(size);
  std::copy_n(entries, size, vector.data());
  return vector;
}

template <class T>
concept PlainData = std::is_trivially_destructible_v<T>;

/// The untyped storage of a `Buffer`, which is compiled once for all item types.
class RawBuffer {
 protected:
  /// Replaces the storage by `bytes` uninitialised bytes, and returns their address, which is aligned to a cache line.
  SKETCHLS_NOINLINE void* reallocate(std::size_t bytes) {
    constexpr std::size_t cache_line_bytes = 64;
    std::size_t space = bytes + cache_line_bytes;
    storage_.reset(::operator new(space));
    void* start = storage_.get();
    std::align(cache_line_bytes, bytes, start, space);
    prefer_huge_pages(start, space);
    return start;
  }

 private:
  struct Deleter {
    void operator()(void* memory) const { ::operator delete(memory); }
  };

  std::unique_ptr<void, Deleter> storage_;
};

/// Uninitialised scratch space, aligned to cache lines, that only grows.
template <PlainData T>
class Buffer : RawBuffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) { reserve(size); }

  /// Ensures a capacity of `size` items. Growing discards the contents.
  T* reserve(Index size) {
    if (size <= capacity_) return data_;
    data_ = static_cast<T*>(reallocate(sizeof(T) * static_cast<std::size_t>(size)));
    capacity_ = size;
    return data_;
  }

  [[nodiscard]] T* data() const { return data_; }
  T& operator[](Index i) const { return data_[i]; }

 private:
  T* data_ = nullptr;
  Index capacity_ = 0;
};

}  // namespace sketchls::detail
