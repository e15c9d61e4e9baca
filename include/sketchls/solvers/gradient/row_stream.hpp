#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/random.hpp>
#include <sketchls/kernels/alias_table.hpp>
#include <sketchls/kernels/dense_sweep.hpp>
#include <sketchls/kernels/sgd_stepper.hpp>
#include <sketchls/krylov/preconditioner.hpp>
#include <sketchls/operators/rows.hpp>

namespace sketchls::detail {

/// Samples rows of A, or of AM, with probabilities p. The steps on one block of rows are serial, so the other threads
/// load the next block concurrently. Draw number t depends only on (seed, t).
///
/// Reading a single row of a large column-major A costs a cache line for each entry. Unless `independent_draws` is set,
/// such an A is read in random runs of consecutive rows, and the steps visit a block's runs round-robin. Each draw
/// still has the marginal distribution p.
template <FloatingScalar T>
class RowStream {
 public:
  using Real = RealOf<T>;

  /// M may be null.
  RowStream(const Operator<T>& A, const Preconditioner<T>* M, Eigen::VectorXd p, Index batch_size,
            bool independent_draws, Seed seed)
      : A_(A),
        M_(M),
        centred_(M == nullptr ? as_centred_sparse(A) : nullptr),
        p_(std::move(p)),
        table_(p_, run_length),
        batch_size_(batch_size),
        run_random_(seed, ~Seed{3}),
        row_random_(seed, ~Seed{4}),
        reads_runs_(!independent_draws && M == nullptr && A.shape().storage == Storage::ColumnMajor &&
                    A.shape().entries > Index{1} << 20 && A.rows() > 64 * run_length) {
    if (centred_ != nullptr || (M == nullptr && A.shape().storage == Storage::Sparse))
      sparse_ = A.read_sparse(0, A.rows(), scratch_);
    const Index row_bytes = sparse_.rows > 0 ? 64 : std::max<Index>(A.cols() * sizeof(T), 256);
    task_rows_ = round_up(ceil_div(task_bytes, row_bytes), reads_runs_ ? run_length : 1);
    block_rows_ = round_up(round_up(task_rows_ * (reads_runs_ ? 32 : 8), batch_size), reads_runs_ ? run_length : 1);
  }

  /// The vector v if the rows are sparse rows minus multiples of v (implicit centring); otherwise empty.
  [[nodiscard]] VectorX<T> get_centring_vector() const { return centred_ != nullptr ? centred_->v() : VectorX<T>(); }

  /// Draws `count` rows, a multiple of the batch size, and passes them to `stepper`. A null `targets` means zeros.
  void draw_and_step(SgdStepper<T>& stepper, Index count, const T* targets) {
    Block* ready = blocks_.data();
    Block* loading = ready + 1;
    ready->rows.clear();
    while (count > 0 || !ready->rows.empty()) {
      const Index size = std::min(count, block_rows_ / batch_size_ * batch_size_);
      loading->rows.resize(size);
      if (sparse_.rows == 0) loading->values.reserve(round_up(size, run_length) * A_.cols());
      const Index step_task_count = ready->rows.empty() ? 0 : 1;  // task 0 steps; the others load rows
      parallel_for(step_task_count + ceil_div(size, task_rows_), [&](Index task, int) {
        if (task < step_task_count) return stepper.process_rows(ready->rows);
        const Index first = (task - step_task_count) * task_rows_;
        const Index rows = std::min(task_rows_, size - first);
        if (reads_runs_) return load_runs(*loading, first, rows, targets);
        load_rows(*loading, first, rows, targets);
      });
      draw_count_ += static_cast<std::uint64_t>(size);
      count -= size;
      std::swap(ready, loading);
    }
  }

 private:
  static constexpr Index run_length = 64;
  static constexpr Index task_bytes = Index{1} << 17;  // a few microseconds of work; two blocks fit in the L3 cache

  struct Block {
    std::vector<SampledRow<T>> rows;
    Buffer<T> values;
  };

  [[nodiscard]] Index draw_run(Index t) const { return table_.draw_run(run_random_.at(draw_count_ + t)); }
  [[nodiscard]] Index draw_within(Index r, Index t) const {
    return table_.draw_within_run(r, row_random_.at(draw_count_ + t));
  }

  /// The weight 1/(batch_size·pᵢ) makes a batch's sum an unbiased estimate of the sum over all rows.
  [[nodiscard]] SampledRow<T> make_row(Index i, const T* value, Index size, const T* targets) const {
    const double weight = 1 / (static_cast<double>(batch_size_) * p_[i]);
    return {value, nullptr, size, static_cast<Real>(weight), targets != nullptr ? targets[i] : T{0}};
  }

  [[nodiscard]] View<T> read_rows(Block& block, Index offset, Indices rows, Index count) const {
    const View<T> out{block.values.data() + offset * A_.cols(), count, A_.cols(), A_.cols(), 1};
    A_.read(rows, {}, out);
    conjugate_in_place(out.transposed());
    return out;
  }

  void load_rows(Block& block, Index first, Index count, const T* targets) const {
    std::vector<Index> rows(count);
    for (Index k = 0; k < count; ++k) rows[k] = draw_run(first + k);
    for (Index k = 0; k < count; ++k) rows[k] = rows[k] * run_length + draw_within(rows[k], first + k);
    if (sparse_.rows > 0) {
      for (Index k = 0; k < count; ++k) {
        const Index* start = sparse_.start + rows[k];
        block.rows[first + k] = make_row(rows[k], sparse_.value + start[0], start[1] - start[0], targets);
        block.rows[first + k].column = sparse_.column + start[0];
        if (centred_ != nullptr) block.rows[first + k].u = centred_->u()[rows[k]];
      }
      return;
    }
    View<T> out = read_rows(block, first, {0, rows.data()}, count);
    if (M_ != nullptr) {
      const MatrixX<T> preconditioned = M_->solve_adjoint(Eigen::Map<const MatrixX<T>>(out.data, out.cols, count));
      out.cols = preconditioned.rows();
      copy_block<T>(view(preconditioned), out.transposed());
    }
    for (Index k = 0; k < count; ++k) block.rows[first + k] = make_row(rows[k], out.at(k, 0), out.cols, targets);
  }

  void load_runs(Block& block, Index first, Index count, const T* targets) const {
    const Index size = std::ssize(block.rows);
    for (Index offset = first; offset < first + count; offset += run_length) {
      const Index r = draw_run(offset);
      const View<T> out = read_rows(block, offset, {r * run_length}, table_.run_size(r));
      for (Index t = offset / run_length; t < size; t += ceil_div(size, run_length)) {
        const Index k = draw_within(r, t);
        block.rows[t] = make_row(r * run_length + k, out.at(k, 0), out.cols, targets);
      }
    }
  }

  const Operator<T>& A_;
  const Preconditioner<T>* M_;
  const LessRankOne<T>* centred_;
  Eigen::VectorXd p_;
  AliasTable table_;
  Index batch_size_;
  RandomStream run_random_;
  RandomStream row_random_;
  bool reads_runs_;
  SparseScratch<T> scratch_;
  SparseRows<T> sparse_;  ///< All of A, if its rows are used in place.
  Index task_rows_ = 0;
  Index block_rows_ = 0;
  std::array<Block, 2> blocks_;
  std::uint64_t draw_count_ = 0;
};

}  // namespace sketchls::detail
