// expect: without -fassociative-math
// flags: -fassociative-math -fno-signed-zeros -fno-trapping-math -Wfatal-errors
#include <sketchls/core/concepts.hpp>
