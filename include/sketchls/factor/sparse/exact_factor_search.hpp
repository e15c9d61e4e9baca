#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include <sketchls/factor/rank_policy.hpp>
#include <sketchls/factor/sparse/exact_factor.hpp>

namespace sketchls::detail {

/// What `make_exact_factor` may do.
template <FloatingScalar T>
struct ExactFactorOptions {
  double available_entries = 0;  ///< Memory beside the factor.
  bool allows_cholesky = true;
  bool allows_qr = true;
  bool allows_damping = false;  ///< Only B will be solved for, and the rank cutoff is at rounding level.
  bool needs_null_space = true;
  View<const T> B{};
};

/// The first of three factors that determines the rank of A, or null if there is none or it is stopped.
///  1. Cholesky is the cheapest, but each singular value between the cutoff and about 1e-6 takes a dense vector.
///  2. QR resolves singular values down to a small multiple of the cutoff.
///  3. If they decay through the cutoff τ, the QR of A stacked on τ·I damps the directions below τ instead.
template <FloatingScalar T>
std::shared_ptr<const ExactFactor<T>> make_exact_factor(const std::shared_ptr<const SparseSystem<T>>& system,
                                                        const std::shared_ptr<const SparseAnalysis>& analysis,
                                                        const VectorX<double>& norms,
                                                        const ExactFactorOptions<T>& options, Poll should_stop) {
  constexpr int max_attempts = 3;
  constexpr double max_thin_work_per_entry = 400;
  constexpr double threshold_growth = 1e3;
  bool is_gapless = false;
  // Raises the threshold while the pivots are unreliable, unless the next factor is the better remedy.
  const auto try_factor = [&](FactorSettings<T> settings, bool has_next_factor,
                              double max_work) -> std::shared_ptr<const ExactFactor<T>> {
    for (int attempt = 0; attempt < max_attempts && !should_stop(); ++attempt) {
      const auto M = std::make_shared<ExactFactor<T>>(system, analysis, norms, settings, should_stop);
      is_gapless = M->is_gapless();
      if (!M->is_complete()) break;
      if (has_next_factor && M->is_basis_intractable()) break;
      if (M->has_reliable_pivots()) {
        const bool is_determined =
            M->determine_rank(options.available_entries, max_work, options.needs_null_space, should_stop);
        return is_determined && !should_stop() ? M : nullptr;
      }
      if (has_next_factor && !settings.uses_qr) break;
      settings.rule = {threshold_growth * settings.rule.absolute, threshold_growth * settings.rule.relative};
    }
    return nullptr;
  };

  constexpr double unlimited_work = std::numeric_limits<double>::infinity();
  // A null pivot of AᴴA is about ε·‖v‖², and one of R about ε·‖v‖. The margins cover long sums and the error of the
  // estimate of ‖v‖.
  constexpr double min_cholesky_ratio = 1e-12;
  const PivotTolerance cholesky_rule{1e-10,
                                     std::max(min_cholesky_ratio, std::pow(2 * rank_band_upper * system->cutoff, 2))};
  const PivotTolerance qr_rule{0, std::pow(std::max(1e-13, rank_band_upper * system->cutoff), 2),
                               static_cast<double>(system->cols()) * std::pow(rank_band_upper * system->cutoff, 2)};
  std::shared_ptr<const ExactFactor<T>> M;
  const double qr_work = options.allows_qr ? estimate_qr_work(*analysis) : unlimited_work;
  // Near its threshold, Cholesky needs tests of its pivots and several steps of refinement, which cost as much as QR.
  const bool is_qr_cheap =
      qr_work <= 2 * qr_work_ratio * analysis->work() &&
      analysis->work() <= max_thin_work_per_entry * static_cast<double>(analysis->factor_entry_count);
  if (options.allows_cholesky)
    M = try_factor({.rule = cholesky_rule, .abandon_ratio = is_qr_cheap ? 16 * min_cholesky_ratio : 0},
                   options.allows_qr, qr_work);
  if (M || !options.allows_qr) return M;
  M = try_factor({.rule = qr_rule, .uses_qr = true, .B = options.B}, options.allows_damping, unlimited_work);
  if (M || !options.allows_damping || !is_gapless || should_stop()) return M;
  const auto damped = std::make_shared<ExactFactor<T>>(
      system, analysis, norms, FactorSettings<T>{{}, true, system->cutoff, options.B}, should_stop);
  if (should_stop()) return nullptr;
  damped->estimate_rank(system->cutoff);
  return damped;
}

}  // namespace sketchls::detail
