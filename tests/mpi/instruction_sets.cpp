#include "mpi/row_partition.hpp"

namespace mpi_tests {

TEST_CASE("All ranks use the lowest instruction set of any rank") {
  const auto p = make_dense_problem({.rows = 4000, .cols = 30, .condition = 1e4});
  const InstructionSet default_set = instruction_set();
  const auto solve_with_instruction_set = [&](InstructionSet set) {
    const PinnedInstructionSet pinned(set);
    return mpi::lstsq(MPI_COMM_WORLD, extract_local_rows(p.A), extract_local_rows(p.b));
  };
  const auto mixed = solve_with_instruction_set(is_last_process() ? InstructionSet::Baseline : default_set);
  check_solved(p, mixed);
  check_same_on_every_rank(mixed.x);
  CHECK(mixed.x == solve_with_instruction_set(InstructionSet::Baseline).x);
  CHECK(instruction_set() == default_set);
}

TEST_CASE("Ranks that were built differently all throw") {
  if (get_process_count() == 1) return;
  const mpi::Communicator team(MPI_COMM_WORLD, 1);
  CHECK_THROWS_WITH(sketchls::detail::negotiate_machine_setting(team, get_process_rank(),
                                                                is_last_process() ? "one build" : "another"),
                    Catch::Matchers::ContainsSubstring("-march"));
}

}  // namespace mpi_tests
