#pragma once

#include <concepts>
#include <string>

#include <sketchls/sketches/count_sketch.hpp>
#include <sketchls/sketches/gaussian.hpp>
#include <sketchls/sketches/sjlt.hpp>

#include "differential/calls.hpp"

namespace differential {

/// Runs call(S) with an SJLT or a Gaussian sketch of `choose_sketch_rows` rows. If `allow_count_sketch`, S may also be
/// a small CountSketch, which often loses rank: a solver that uses S only as a preconditioner must still be correct.
template <std::floating_point T, std::copy_constructible Call>
void call_with_sketch(const Case& problem, bool allow_count_sketch, Random& random, Answer& answer, const Call& call) {
  const double kind = random.uniform();
  const sketchls::Seed seed = random.bits();
  const bool use_count_sketch = allow_count_sketch && kind < 0.3;
  const bool use_gaussian = kind > 0.8 && problem.A.size() < 20000;
  const Index d = use_count_sketch ? 3 * problem.A.cols() + 5 : choose_sketch_rows(problem);
  answer.call_description += (use_count_sketch ? "CountSketch "
                              : use_gaussian   ? "Gaussian "
                                               : "SJLT ") +
                             std::to_string(d);
  if (use_count_sketch) return call(sketchls::CountSketch<T>(d, seed));
  if (use_gaussian) return call(sketchls::GaussianSketch<T>(d, seed));
  call(sketchls::SJLT<T>(d, seed));
}

}  // namespace differential
