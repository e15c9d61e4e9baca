#include <filesystem>
#include <initializer_list>
#include <limits>
#include <string>
#include <utility>

#include <sketchls/core/memory_limit.hpp>

#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace memory_limit_tests {

using File = std::pair<std::string, std::string>;

constexpr double unlimited = std::numeric_limits<double>::infinity();

/// The cgroup limit of a mock file system with the given /proc/self/mountinfo, /proc/self/cgroup and other files.
double read_mock_limit(const std::string& mounts, const std::string& cgroups, std::initializer_list<File> files) {
  const scratch::TemporaryDirectory root;
  const auto write_file = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root.get_path(name)).parent_path());
    static_cast<void>(root.write_file(name, text + "\n"));
  };
  write_file("proc/self/mountinfo", "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts);
  write_file("proc/self/cgroup", cgroups);
  for (const auto& [name, text] : files) write_file(name, text);
  return sketchls::detail::read_cgroup_limit(root.get_path(""));
}

TEST_CASE("The memory limit is the minimum over a v2 cgroup and its ancestors") {
  const auto read_limit = [](const char* root, const char* job, const char* step) {
    return read_mock_limit("30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate",
                           "0::/slurm/job:7/step",
                           {{"sys/fs/cgroup/memory.max", root},
                            {"sys/fs/cgroup/slurm/job:7/memory.max", job},
                            {"sys/fs/cgroup/slurm/job:7/step/memory.max", step},
                            {"sys/fs/cgroup/slurm/job:7/step/child/memory.max", "1"},
                            {"sys/fs/cgroup/slurm/job:8/memory.max", "2"}});
  };
  CHECK(read_limit("max", "max", "max") == unlimited);
  CHECK(read_limit("max", "max", "8589934592") == 8589934592.0);
  CHECK(read_limit("max", "3000", "4000") == 3000);
  CHECK(read_limit("2000", "3000", "max") == 2000);
}

TEST_CASE("The memory limit of a v1 cgroup comes from the hierarchy of the memory controller") {
  CHECK(read_mock_limit("31 25 0:27 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
                        "32 25 0:28 / /cgroup/memory rw - cgroup cgroup rw,blkio,memory\n"
                        "33 25 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw",
                        "5:cpu:/other\n4:blkio,memory:/job/step\n1:name=memory_pool:/other\n0::/other",
                        {{"cgroup/memory/memory.limit_in_bytes", "9223372036854771712"},
                         {"cgroup/memory/job/memory.limit_in_bytes", "5000"},
                         {"cgroup/memory/job/step/memory.limit_in_bytes", "9223372036854771712"},
                         {"cgroup/memory/other/memory.limit_in_bytes", "1"},
                         {"sys/fs/cgroup/cpu/memory.limit_in_bytes", "2"}}) == 5000);
}

TEST_CASE("A cgroup's path is relative to the subtree that a container mounts") {
  const auto read_limit = [](const std::string& cgroup) {
    return read_mock_limit(
        R"(32 25 0:28 /docker/a\134x2db /my\040cgroup ro - cgroup cgroup rw,memory)", "4:memory:" + cgroup,
        {{"my cgroup/memory.limit_in_bytes", "7000"}, {"my cgroup/job/memory.limit_in_bytes", "6000"}});
  };
  CHECK(read_limit(R"(/docker/a\x2db)") == 7000);
  CHECK(read_limit(R"(/docker/a\x2db/job)") == 6000);
  CHECK(read_limit(R"(/docker/a\x2dbjob)") == 7000);
  CHECK(read_limit("/job") == 7000);
}

TEST_CASE("Missing or malformed cgroup files set no memory limit") {
  CHECK(sketchls::detail::read_cgroup_limit(scratch::TemporaryDirectory().get_path("missing")) == unlimited);
  CHECK(read_mock_limit("", "", {}) == unlimited);
  CHECK(read_mock_limit("\n - cgroup2\n1 2 3 \\0 \\ - cgroup2 x", ":\n::", {{"memory.max", "none"}}) == unlimited);
}

}  // namespace memory_limit_tests
