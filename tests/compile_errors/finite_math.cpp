// expect: without -ffinite-math-only
// flags: -ffinite-math-only -Wfatal-errors
#include <sketchls/core/concepts.hpp>
