#include <cmath>
#include <csignal>
#include <filesystem>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

#include <sys/resource.h>

#include <sketchls/learn/sketch_file.hpp>

#include "support/basics.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace learn_sketch_file {

namespace fs = std::filesystem;
using namespace sketchls;
using Catch::Matchers::ContainsSubstring;

/// Written from the documented layout by Python's `struct` and `zlib`.
std::string get_fixture_path() { return (fs::path(__FILE__).parent_path() / "version1.sketch").string(); }

LearnedSketch<double> make_small_sketch() { return {3, {2, 0, 1, 1, 2}, {1, -0.1, 2.5e-300, 0, -3}, {0.75, 1.25}}; }

LearnedSketch<double> make_large_sketch() {
  const Eigen::VectorXd values = (100 * support::make_gaussian_vector(5000, 1)).array().sinh();
  std::vector<std::int32_t> positions;
  for (RandomStream random(2); positions.size() < 5000;) positions.push_back(static_cast<int>(random.below(100000)));
  return {100000, positions, {values.begin(), values.end()}, {1 / 3.0, std::sqrt(2.0)}};
}

auto count_files(const scratch::TemporaryDirectory& directory) {
  return std::distance(fs::directory_iterator(directory.get_path("")), {});
}

TEST_CASE("a version 1 sketch file is read, and written, byte for byte") {
  const scratch::TemporaryDirectory directory;
  CHECK((load_sketch(get_fixture_path()) == make_small_sketch()));
  CHECK(load_sketch<float>(get_fixture_path()).values() == make_small_sketch().values());
  save_sketch(make_small_sketch(), directory.get_path("S"));
  CHECK(scratch::read_file(directory.get_path("S")) == scratch::read_file(get_fixture_path()));
}

TEST_CASE("saving a sketch replaces the target of a symbolic link, keeps its permissions, and round-trips exactly") {
  const scratch::TemporaryDirectory directory;
  const auto owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(directory.write_file("S", "old"), owner_only);
  fs::create_symlink(directory.get_path("S"), directory.get_path("link"));
  const std::string temporary_path = directory.write_file("S.0.tmp", "another writer's");
  save_sketch(make_large_sketch(), directory.get_path("link"));
  CHECK((load_sketch(directory.get_path("S")) == make_large_sketch()));
  CHECK(fs::status(directory.get_path("S")).permissions() == owner_only);
  CHECK(scratch::read_file(temporary_path) == "another writer's");
  CHECK(count_files(directory) == 3);
}

TEST_CASE("a failed save leaves the existing file intact") {
  const scratch::TemporaryDirectory directory;
  const std::string path = directory.get_path("S");
  save_sketch(make_small_sketch(), path);

  rlimit original_limit{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &original_limit) == 0);
  const rlimit small_limit{1000, original_limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  std::string message;
  REQUIRE(setrlimit(RLIMIT_FSIZE, &small_limit) == 0);
  try {
    save_sketch(make_large_sketch(), path);
  } catch (const std::runtime_error& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &original_limit);
  std::signal(SIGXFSZ, handler);
  CHECK_THAT(message, ContainsSubstring("cannot save " + path));

  CHECK_THROWS_WITH(save_sketch(make_large_sketch(), directory.get_path("missing/S")),
                    ContainsSubstring("No such file"));
  CHECK_THROWS_WITH(save_sketch(make_large_sketch(), directory.get_path("")), ContainsSubstring("directory"));
  fs::permissions(path, fs::perms::owner_read);
  CHECK_THROWS_WITH(save_sketch(make_large_sketch(), path), ContainsSubstring("denied"));
  CHECK((load_sketch(path) == make_small_sketch()));
  CHECK(count_files(directory) == 1);
}

TEST_CASE("a corrupt sketch file is rejected with a specific message") {
  const scratch::TemporaryDirectory directory;
  const std::string valid_bytes = scratch::read_file(get_fixture_path());
  const auto load_bytes = [&](const std::string& bytes) { return load_sketch(directory.write_file("S", bytes)); };
  for (std::size_t size = 0; size < valid_bytes.size(); ++size) {
    CHECK_THROWS_WITH(load_bytes(valid_bytes.substr(0, size)), ContainsSubstring("truncated"));
  }
  for (std::size_t bit = 0; bit < 8 * valid_bytes.size(); ++bit) {
    std::string bytes = valid_bytes;
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ (1 << bit % 8));
    CHECK_THROWS_AS(load_bytes(bytes), std::runtime_error);
  }
  const auto replace_byte = [&](std::size_t offset, char byte) {
    return std::string(valid_bytes).replace(offset, 1, 1, byte);
  };
  CHECK_THROWS_WITH(load_bytes(replace_byte(8, 2)), ContainsSubstring("version 2, which needs a newer"));
  CHECK_THROWS_WITH(load_bytes(replace_byte(50, 7)), ContainsSubstring("checksum"));
  CHECK_THROWS_WITH(load_bytes(valid_bytes + "x"), ContainsSubstring("longer"));
  CHECK_THROWS_WITH(load_bytes("x,y\n1,2\n"), ContainsSubstring("not a sketch file"));
  CHECK_THROWS_WITH(load_sketch(directory.get_path("missing")), ContainsSubstring("No such file"));
  CHECK_THROWS_WITH(load_sketch(directory.get_path("")), ContainsSubstring("directory"));

  std::string forged =
      replace_byte(80, 3).substr(0, valid_bytes.size() - 4);  // an out-of-range position with a valid checksum
  detail::sketch_file::append_integer(forged, detail::sketch_file::compute_checksum(forged), 4);
  CHECK_THROWS_WITH(load_bytes(forged), ContainsSubstring("corrupt") && ContainsSubstring("positions"));
}

TEST_CASE("the LearnedSketch constructor validates its arguments") {
  CHECK_THROWS_WITH(LearnedSketch<double>(2, {0, 1}, {1}, {}), ContainsSubstring("values has 1"));
  CHECK_THROWS_WITH(LearnedSketch<double>(2, {0, -1}, {1, 1}, {}), ContainsSubstring("positions"));
  CHECK_THROWS_WITH(LearnedSketch<double>(2, {0, 1}, {1, std::nan("")}, {}), ContainsSubstring("values contains"));
  CHECK_THROWS_WITH(LearnedSketch<double>(2, {0, 1}, {1, 1}, {2, 1}), ContainsSubstring("distortion"));
}

}  // namespace learn_sketch_file
