#pragma once

#include <algorithm>

#include <sketchls/core/concepts.hpp>
#include <sketchls/kernels/gram.hpp>
#include <sketchls/kernels/processor.hpp>

namespace sketchls::detail {

/// The throughputs that the plan uses, summed over all cores. Only their ratios matter. They do not depend on the
/// thread count, so neither does the choice of method. The defaults are fitted to two Zen 5 cores; `./run bench
/// machine` measures them.
struct MachineModel {
  double bandwidth = 80;            ///< Bytes read from memory per nanosecond.
  double flops = 256;               ///< Operations on `double` per nanosecond, in a large matrix product.
  double int16_speedup = 2;         ///< Throughput of a Gram matrix in 16-bit integers, relative to `float`.
  double vector_cost_ratio = 0.45;  ///< Arithmetic time per vector in a fused product, relative to reading A.
  double memory_bytes = 0;          ///< Available to each process; 0 if the plan does not depend on it.

  // Fractions of `flops` that the dense kernels reach.
  double gram_efficiency = 0.95;
  double rounded_gram_efficiency = 0.9;
  double qr_efficiency = 0.76;
  double cholesky_efficiency = 0.75;
  double front_efficiency = 0.42;        ///< The fronts of a sparse factorisation.
  double thin_product_efficiency = 0.6;  ///< A times a few columns.

  // Nanoseconds for irregular work.
  double sparse_entry = 0.45;          ///< An entry of A in a fused product.
  double sparse_pair = 0.3;            ///< A product in AᴴA, if AᴴA fits in cache; otherwise doubled.
  double sparse_sketch_entry = 0.7;    ///< An entry of A added to a sketch, if that fits in cache.
  double row_overhead = 0.15;          ///< A row of a dense product with one vector.
  double pivot_overhead = 1.2;         ///< An entry of a Cholesky factor, beyond its flops.
  double call_overhead = 1000;         ///< Starting a kernel.
  double substitution_bandwidth = 50;  ///< Bytes of a triangular factor per nanosecond, for one vector.
  double first_touch_bandwidth = 4;    ///< Bytes of newly allocated memory first written per nanosecond.

  /// Nanoseconds in the solvers for a large sparse A, for each unit that the name gives. Most of this work is bound by
  /// latency, so it is not scaled by the core count. Fitted to two Zen 3 cores.
  struct SparseSolverTimes {
    double step_entry = 0.65;  ///< A conjugate gradient step.
    double step_row = 1;
    double step_column = 3.5;
    double step_factor_entry = 2;
    double step_overhead = 3000;
    double analysis_entry = 14;  ///< The ordering and the symbolic factorisation.
    double analysis_column = 350;
    double assembly_entry = 10;  ///< The numerical factorisation, apart from its flops.
    double assembly_pair = 0.8;
    double assembly_column = 60;
    double assembly_factor_entry = 3;
    double substitution_factor_entry = 1.1;
    double graph_entry = 8;  ///< Approximate Cholesky.
    double graph_edge = 280;
    double block_scaling_entry = 20;
  } sparse_solver{};

  static constexpr double tile_overhead_columns = 16;  ///< The work in tiles that cross the diagonal.

  /// Operations on T per nanosecond.
  template <FloatingScalar T>
  [[nodiscard]] double get_flop_rate() const {
    return flops * sizeof(double) / sizeof(RealOf<T>) / (reals_per_scalar<T> * reals_per_scalar<T>);
  }

  template <FloatingScalar T>
  [[nodiscard]] double estimate_read_cost(double entries) const {
    return entries * sizeof(T) / bandwidth;
  }

  template <FloatingScalar T>
  [[nodiscard]] double estimate_dense_gram_cost(double rows, double cols, Precision precision) const {
    const double float_rate = rounded_gram_efficiency * get_flop_rate<T>() * sizeof(RealOf<T>) / sizeof(float);
    const double rate = precision == Precision::Full    ? gram_efficiency * get_flop_rate<T>()
                        : precision == Precision::Float ? float_rate
                                                        : float_rate * int16_speedup;
    const double packing_cost =
        estimate_read_cost<T>(rows * cols) * (precision == Precision::Short ? 1.8 : 1) + 2 * rows;
    return rows * cols * (cols + tile_overhead_columns) / rate + packing_cost + call_overhead;
  }

  static MachineModel from_processor(const ProcessorInfo& processor) {
    constexpr double core_flops_per_vector_byte = 2;  // two fused multiply-adds a cycle, at 4 GHz
    constexpr double fitted_cores = 2;
    constexpr double desktop_bandwidth = 80;  // two memory channels, which a few cores saturate
    constexpr double server_bandwidth_per_core = 5;
    const double cores = processor.cores;
    MachineModel model{.bandwidth = std::max(desktop_bandwidth, server_bandwidth_per_core * cores),
                       .flops = core_flops_per_vector_byte * processor.vector_bytes * cores,
                       .int16_speedup = processor.short_speed};
    for (double* time : {&model.sparse_entry, &model.sparse_pair, &model.sparse_sketch_entry, &model.row_overhead})
      *time *= fitted_cores / cores;
    model.vector_cost_ratio *= fitted_cores / cores * model.bandwidth / desktop_bandwidth;
    model.first_touch_bandwidth *= cores / fitted_cores;
    return model;
  }
};

inline MachineModel get_machine_model() { return MachineModel::from_processor(get_processor_info()); }

}  // namespace sketchls::detail
