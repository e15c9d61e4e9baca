// expect: without -ffast-math
// flags: -ffast-math -Wfatal-errors
#include <sketchls/core/concepts.hpp>
