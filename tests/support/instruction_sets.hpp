#pragma once

#include <vector>

#include <sketchls/core/instruction_set.hpp>

#include "support/catch.hpp"

namespace support {

inline std::vector<sketchls::InstructionSet> list_supported_instruction_sets() {
  std::vector<sketchls::InstructionSet> sets;
  for (const sketchls::InstructionSet set : sketchls::instruction_sets) {
    if (is_supported(set)) sets.push_back(set);
  }
  return sets;
}

}  // namespace support

/// Runs the remainder of a test case once for each instruction set that the processor supports.
#define ON_EVERY_INSTRUCTION_SET()                                                                               \
  const sketchls::PinnedInstructionSet pinned(GENERATE(from_range(support::list_supported_instruction_sets()))); \
  INFO("with the instruction set " << to_string(sketchls::instruction_set()))
