// The cheapest header to compile that needs a symbol from the static library of sketchls::compiled.
#include <sketchls/core/compiled.hpp>

bool is_linked_to_sketchls() { return sketchls::detail::compiled_target_matches; }
