// expect: with -std=c..23
// flags: -std=c++20 -Wfatal-errors
#include <sketchls/core/concepts.hpp>
