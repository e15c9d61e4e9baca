#pragma once

#include "fit/solve.hpp"

namespace fit {

/// Fits `settings.family`, which is not Gaussian. Throws if the target does not suit it.
Solution fit_glm(const Dataset& data, const Settings& settings);

}  // namespace fit
