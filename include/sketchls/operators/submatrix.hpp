#pragma once

#include <algorithm>
#include <concepts>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/team.hpp>
#include <sketchls/core/view.hpp>
#include <sketchls/kernels/gram.hpp>
#include <sketchls/kernels/product.hpp>
#include <sketchls/kernels/sparse_rows.hpp>
#include <sketchls/operators/dense.hpp>
#include <sketchls/operators/less_rank_one.hpp>
#include <sketchls/operators/operator.hpp>
#include <sketchls/operators/products.hpp>
#include <sketchls/operators/sparse_columns.hpp>

namespace sketchls::detail {

/// An increasing sequence of row or column indices.
struct Selection {
  Indices indices;
  Index size = 0;

  static Selection all(Index size) { return {{}, size}; }

  static Selection from_list(const std::vector<Index>& list) {
    const Index size = std::ssize(list);
    if (size == 0 || list.back() - list.front() == size - 1) return {{size > 0 ? list.front() : 0}, size};
    return {{0, list.data()}, size};
  }

  /// The length of the run of consecutive indices that starts at position i, up to `max_length`.
  [[nodiscard]] Index get_run_length(Index i, Index max_length) const {
    if (indices[i + max_length - 1] - indices[i] == max_length - 1) return max_length;
    Index length = 1;
    while (indices[i + length] == indices[i] + length) ++length;
    return length;
  }
};

/// Inner products of selected columns of a stored A over selected rows, summed over the team. The results are `double`
/// for any T. Only tiles are copied.
template <RealScalar T>
class Submatrix {
 public:
  Submatrix(const Operator<T>& A, Selection rows, Selection cols) : A_(A), rows_(rows), cols_(cols) {}

  /// Both triangles of [A B]ᵀ[A B]. B has a row for each row of the whole A.
  [[nodiscard]] MatrixX<double> compute_gram(View<const T> B, Precision precision) const {
    MatrixX<double> G;
    if (const LessRankOne<T>* centred = as_centred_sparse(A_)) {
      G = compute_centred_gram(*centred, B);
    } else if (A_.shape().storage == Storage::Sparse) {
      G = compute_sparse_part_gram(A_, B, nullptr);
    } else if (precision == Precision::Float) {
      const auto reader = [&](Index i, Index j, View<T> out) { read(B, i, j, out); };
      MatrixX<T> rounded = compute_dense_gram<T>(reader, rows_.size, cols_.size + B.cols, precision);
      if constexpr (std::same_as<T, double>) {
        G = std::move(rounded);
      } else {
        G = rounded.template cast<double>();
      }
    } else {
      const auto reader = [&](Index i, Index j, View<double> out) { read_as_double(B, i, j, out); };
      G = compute_dense_gram<double>(reader, rows_.size, cols_.size + B.cols, precision);
    }
    sum_across(A_.shape().team, G.data(), G.size());
    mirror_upper_triangle(view(G));
    return G;
  }

  /// The inner products of the selected columns with the few columns `others`, by dense tiles. A may be matrix-free.
  [[nodiscard]] MatrixX<double> compute_inner_products(Selection others) const {
    if (!A_.shape().has_rows()) return compute_products_by_sweeps(others);
    constexpr Index depth = Multiplier<double>::block_depth;
    constexpr Index width = Multiplier<double>::block_rows;
    const Submatrix right(A_, rows_, others);
    const Chunks chunks =
        make_reduction_chunks(rows_.size, rows_.size * cols_.size, cols_.size * others.size, false, depth);
    const auto add_rows = [&](Index first, Index count, View<double> sum, int) {
      parallel_ranges(cols_.size, width, [&](Index j, Index columns) {
        const Buffer<double> tiles(depth * (columns + others.size));
        Multiplier<double> multiplier;
        for (Index i = first; i < first + count; i += depth) {
          const View<double> tile{tiles.data(), std::min(depth, first + count - i), columns + others.size, 1, depth};
          read_as_double({}, i, j, tile.middle_cols(0, columns));
          right.read_as_double({}, i, 0, tile.middle_cols(columns, others.size));
          multiplier.add_adjoint_product(tile.middle_cols(0, columns), tile.middle_cols(columns, others.size), 1,
                                         sum.middle_rows(j, columns));
        }
      });
    };
    MatrixX<double> C = sum_over_chunks<double>(chunks, cols_.size, others.size, add_rows);
    sum_across(A_.shape().team, C.data(), C.size());
    return C;
  }

  /// R of the QR factorisation. A may be matrix-free, if all its rows are selected.
  [[nodiscard]] MatrixX<T> compute_triangular_factor() const {
    if (!A_.shape().has_rows()) {
      MatrixX<T> unit_vectors = make_zero_matrix<T>(A_.cols(), cols_.size);
      for (Index c = 0; c < cols_.size; ++c) unit_vectors(cols_.indices[c], c) = 1;
      const MatrixX<T> columns = multiply<T>(A_, view(unit_vectors));
      return DenseOperator<T>(view(columns), A_.shape().team).triangular_factor();
    }
    MatrixX<T> R =
        compute_tall_qr<T>([&](Index i, Index j, View<T> out) { read({}, i, j, out); }, rows_.size, cols_.size);
    merge_across(A_.shape().team, R);
    return R;
  }

 private:
  [[nodiscard]] MatrixX<double> compute_products_by_sweeps(Selection others) const {
    MatrixX<double> C(cols_.size, others.size);
    for (Index c = 0; c < C.cols(); ++c) {
      const VectorX<T> unit = VectorX<T>::Unit(A_.cols(), others.indices[c]);
      const MatrixX<T> G = normal_product<T>(A_, view(unit)).G;
      for (Index i = 0; i < C.rows(); ++i) C(i, c) = G(cols_.indices[i], 0);
    }
    return C;
  }

  /// Reads the block of [A B] at (i, j). Runs of consecutive rows are read as blocks, unless they are short.
  void read(View<const T> B, Index i, Index j, View<T> out) const {
    constexpr Index min_run_length = 8;
    const Index columns_in_A = std::clamp<Index>(cols_.size - j, 0, out.cols);
    for (Index offset = 0, count = 0; offset < out.rows; offset += count) {
      count = rows_.get_run_length(i + offset, out.rows - offset);
      Indices rows{rows_.indices[i + offset]};
      if (count < min_run_length) {
        rows = rows_.indices.from(i + offset);
        count = out.rows - offset;
      }
      if (columns_in_A > 0) read_columns(rows, cols_.indices.from(j), out.block(offset, 0, count, columns_in_A));
      copy_block<T>(B, rows, {j + columns_in_A - cols_.size},
                    out.block(offset, columns_in_A, count, out.cols - columns_in_A));
    }
  }

  /// Gathering entries from row-major storage is latency-bound, so contiguous row segments are copied to a tile first.
  void read_columns(Indices rows, Indices cols, View<T> out) const {
    constexpr Index capacity = 2048;
    const Index span = cols[out.cols - 1] - cols[0] + 1;
    if (A_.shape().storage != Storage::RowMajor || span == out.cols || span > std::min(capacity, 16 * out.cols)) {
      return A_.read(rows, cols, out);
    }
    alignas(64) T tile[capacity];
    for (Index i = 0, height = capacity / span; i < out.rows; i += height) {
      const Index count = std::min(height, out.rows - i);
      A_.read(rows.from(i), {cols[0]}, {tile, count, span, span, 1});
      for (Index c = 0; c < out.cols; ++c) {
        const T* source = tile + (cols[c] - cols[0]);
        for (Index r = 0; r < count; ++r) out(i + r, c) = source[r * span];
      }
    }
  }

  void read_as_double(View<const T> B, Index i, Index j, View<double> out) const {
    if constexpr (std::same_as<T, double>) {
      read(B, i, j, out);
    } else {
      constexpr Index tile_size = 64;
      T data[tile_size * tile_size];
      for (Index c = 0; c < out.cols; c += tile_size) {
        for (Index r = 0; r < out.rows; r += tile_size) {
          View<double> destination =
              out.block(r, c, std::min(tile_size, out.rows - r), std::min(tile_size, out.cols - c));
          const bool by_row = destination.row_stride != 1;
          read(B, i + r, j + c,
               {data, destination.rows, destination.cols, by_row ? tile_size : 1, by_row ? 1 : tile_size});
          if (by_row) destination = destination.transposed();
          for (Index l = 0; l < destination.cols; ++l)
            std::copy_n(data + l * tile_size, destination.rows, destination.at(0, l));
        }
      }
    }
  }

  /// Rows [first, first + count) of the sparse part. `local_index` maps a column of A to its index in the selection, or
  /// to −1.
  SparseRows<double> read_sparse(const std::vector<int>& local_index, Index first, Index count,
                                 SparseScratch<double>& out) const {
    SparseScratch<T> scratch;
    const auto for_each_run = [&](FunctionRef<void(const SparseRows<T>&)> body) {
      for (Index offset = 0, length = 0; offset < count; offset += length) {
        length = rows_.get_run_length(first + offset, count - offset);
        body(A_.read_sparse(rows_.indices[first + offset], length, scratch));
      }
    };
    Index capacity = 1;
    for_each_run([&](const SparseRows<T>& part) { capacity += part.nonzeros(); });
    Index* start = out.start.reserve(count + 1);
    int* const column = out.column.reserve(capacity);
    double* const value = out.value.reserve(capacity);
    *start = 0;
    for_each_run([&](const SparseRows<T>& part) {
      Index size = *start;
      for (Index i = 0; i < part.rows; ++i) {
        for (Index p = part.start[i], end = part.start[i + 1]; p < end; ++p) {
          const int j = local_index[part.column[p]];
          column[size] = j;
          value[size] = part.value[p];
          size += j >= 0 ? 1 : 0;
        }
        *++start = size;
      }
    });
    return {count, out.start.data(), column, value};
  }

  /// The upper triangle of the Gram matrix of [part B u], without u if that is null.
  [[nodiscard]] MatrixX<double> compute_sparse_part_gram(const Operator<T>& part, View<const T> B,
                                                         const VectorX<T>* u) const {
    std::vector<int> local_index(A_.cols(), -1);
    for (Index j = 0; j < cols_.size; ++j) local_index[cols_.indices[j]] = static_cast<int>(j);
    MatrixX<double> appended = make_uninitialised_matrix<double>(rows_.size, B.cols + (u != nullptr ? 1 : 0));
    parallel_ranges(appended.cols() > 0 ? rows_.size : 0, compute_grain_size(appended.cols()),
                    [&](Index first, Index count) {
                      for (Index c = 0; c < appended.cols(); ++c) {
                        for (Index i = first; i < first + count; ++i)
                          appended(i, c) = c < B.cols ? B(rows_.indices[i], c) : (*u)[rows_.indices[i]];
                      }
                    });
    const bool has_few_columns = rows_.size == A_.rows() && 2 * cols_.size <= A_.cols();
    const SparseColumns<T>* columns = has_few_columns ? as_sparse_columns(part) : nullptr;
    if (columns == nullptr) {  // the first read may transpose A: do it here, where it can use all threads
      SparseScratch<T> scratch;
      part.read_sparse(0, 0, scratch);
    }
    const auto reader = [&](Index first, Index count, SparseScratch<double>& out) {
      if (columns == nullptr) return read_sparse(local_index, first, count, out);
      return columns->bands().extract_rows(cols_.indices, cols_.size, first, count, out);
    };
    const double fraction =
        static_cast<double>(rows_.size * cols_.size) / static_cast<double>(A_.rows() * A_.cols() + 1);
    const auto estimated_nonzeros = static_cast<Index>(fraction * static_cast<double>(A_.shape().entries));
    return compute_sparse_gram<double>(reader, rows_.size, cols_.size, estimated_nonzeros, view(appended));
  }

  [[nodiscard]] MatrixX<double> compute_centred_gram(const LessRankOne<T>& A, View<const T> B) const {
    VectorX<double> v = VectorX<double>::Zero(cols_.size + B.cols);
    for (Index j = 0; j < cols_.size; ++j) v[j] = A.v()[cols_.indices[j]];
    return compute_gram_less_rank_one<double>(compute_sparse_part_gram(*A.inner(), B, &A.u()), v);
  }

  const Operator<T>& A_;
  Selection rows_;
  Selection cols_;
};

/// Both triangles of [A B]ᵀ[A B] for each of `sets`, which are increasing lists of rows. Interleaved sets share cache
/// lines, so all sets process one row block of a dense A while it is in cache, and A is read from memory once.
template <RealScalar T>
std::vector<MatrixX<double>> compute_row_set_grams(const Operator<T>& A, ConstView<T> B,
                                                   const std::vector<std::vector<Index>>& sets) {
  constexpr Index cached_bytes = Index{6} << 20;  // last-level cache per thread
  constexpr Index min_set_rows = 256;             // per set and block, to amortise adding its Gram matrix
  const Index size = A.cols() + B.cols;
  const Index set_count = std::ssize(sets);
  const Index block_height = cached_bytes / (size * Index{sizeof(T)});
  const auto compute_gram = [&](const std::vector<Index>& rows, Index first, Index end) {
    const std::vector<Index> block_rows(std::ranges::lower_bound(rows, first), std::ranges::lower_bound(rows, end));
    return Submatrix<T>(A, Selection::from_list(block_rows), Selection::all(A.cols())).compute_gram(B, Precision::Full);
  };
  std::vector<MatrixX<double>> grams;
  if (!A.shape().is_dense() || block_height < min_set_rows * set_count) {
    for (const std::vector<Index>& rows : sets) grams.push_back(compute_gram(rows, 0, A.rows()));
    return grams;
  }
  const auto add_rows = [&](Index first, Index rows, View<double> sums, int) {
    for (Index i = first; i < first + rows; i += block_height) {
      for (Index s = 0; s < set_count; ++s) {
        const MatrixX<double> G = compute_gram(sets[s], i, std::min(i + block_height, first + rows));
        axpy(1, G, sums.middle_cols(s * size, size));
      }
    }
  };
  const Chunks chunks = make_reduction_chunks(A.rows(), A.rows() * size, set_count * size * size, false);
  const MatrixX<double> sums = sum_over_chunks<double>(chunks, size, set_count * size, add_rows, true, true);
  for (Index s = 0; s < set_count; ++s) grams.push_back(copy_to_matrix<double>(view(sums).middle_cols(s * size, size)));
  return grams;
}

}  // namespace sketchls::detail
