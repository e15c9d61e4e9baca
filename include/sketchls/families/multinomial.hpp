#pragma once

namespace sketchls {

/// Multinomial logistic regression. A response is a class number from 0 to K − 1. Each class has a linear predictor
/// ηₖ, and its probability is in proportion to exp(ηₖ).
struct Multinomial {};

}  // namespace sketchls
