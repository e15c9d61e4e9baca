#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/options.hpp>
#include <sketchls/core/random.hpp>

namespace sketchls {

/// The method by which `learn_sketch` updates the values of the sketch.
enum class Optimiser : std::uint8_t {
  /// Adam (Kingma and Ba, 2015), with a rate that decays as a cosine.
  Adam,
  /// Gradient descent with a constant rate: v ← v − rate·∂L/∂v for the values v and the loss L.
  PlainStep,
};

/// The state passed to the callback of `learn_sketch` after each step. The losses are means over matrices.
struct TrainingProgress {
  /// The number of steps taken so far.
  int step;
  /// The loss on this step's batch, before the step.
  double batch_loss;
  /// The validation loss of the best sketch so far.
  double validation_loss;
};

/// The options of `learn_sketch`. Designated initialisers must follow this order.
struct LearnOptions {
  /// The method that updates the values.
  Optimiser optimiser = Optimiser::Adam;
  /// The number of gradient steps.
  int steps = 300;
  /// The number of matrices in each step.
  int batch = 2;
  /// The learning rate. Zero means 0.1 for `Adam`, and 0.1 divided by the largest mean leverage for `PlainStep`.
  double rate = 0;
  /// The fraction of the matrices held out for validation, in [0, 1). If none is held out, the training matrices are
  /// used.
  double validation_share = 0.2;
  /// The number of high-leverage rows of A that each get their own row of the sketch, in [0, d). If empty, it is chosen
  /// by validation.
  std::optional<Index> heavy_rows{};
  /// The seed of all random choices. It gives the same sketch on any number of threads.
  Seed seed = default_seed;
  /// Is called after each step, and stops the training by returning false.
  std::function<bool(const TrainingProgress&)> callback{};
  SKETCHLS_OPTIONS(optimiser, steps, batch, rate, validation_share, heavy_rows, seed, callback)
};

}  // namespace sketchls
