#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <sketchls/core/concepts.hpp>
#include <sketchls/core/replace_file.hpp>
#include <sketchls/sketches/learned.hpp>

// Version 1, little-endian: "SKETCHLS", u32 version, u32 d, u64 m, f64 low, f64 high, m × f64 values,
// m × u32 positions, and the u32 CRC-32 of all that precedes it.

namespace sketchls {
namespace detail::sketch_file {

inline constexpr std::string_view magic = "SKETCHLS";
inline constexpr std::uint64_t version = 1;
inline constexpr std::size_t header_bytes = 40;
inline constexpr std::size_t column_bytes = 12;
inline constexpr std::size_t checksum_bytes = 4;

/// The CRC-32 of zlib and PNG.
inline std::uint32_t compute_checksum(std::string_view bytes) {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t i = 0; i < table.size(); ++i) {
    table[i] = i;
    for (int bit = 0; bit < 8; ++bit) table[i] = (table[i] >> 1U) ^ (table[i] & 1U) * 0xedb88320U;
  }
  std::uint32_t sum = ~0U;
  for (const char byte : bytes) sum = table[(sum ^ static_cast<unsigned char>(byte)) & 0xffU] ^ (sum >> 8U);
  return ~sum;
}

/// Appends `value` as a little-endian integer of `size` bytes.
inline void append_integer(std::string& bytes, std::uint64_t value, int size) {
  for (int i = 0; i < size; ++i, value >>= 8U) bytes.push_back(static_cast<char>(value & 0xffU));
}

/// Removes a little-endian integer of `size` bytes from the front of `bytes`, and returns it.
inline std::uint64_t read_integer(std::string_view& bytes, int size) {
  std::uint64_t value = 0;
  for (int i = size - 1; i >= 0; --i) value = value << 8U | static_cast<unsigned char>(bytes[i]);
  bytes.remove_prefix(size);
  return value;
}

}  // namespace detail::sketch_file

/// Writes a learned sketch to a file of 44 + 12m bytes, which any platform can read.
/// \param S The sketch.
/// \param path The file. It is replaced atomically.
/// \throws std::runtime_error if the file cannot be written. Any existing file is then unchanged.
/// \code
/// sketchls::save_sketch(sketchls::learn_sketch(training_matrices, 500), "sensors.sketch");
/// \endcode
template <FloatingScalar T>
void save_sketch(const LearnedSketch<T>& S, const std::filesystem::path& path) {
  namespace format = detail::sketch_file;
  std::string bytes(format::magic);
  bytes.reserve(format::header_bytes + format::column_bytes * S.values().size() + format::checksum_bytes);
  const auto append_real = [&](double value) { format::append_integer(bytes, std::bit_cast<std::uint64_t>(value), 8); };
  format::append_integer(bytes, format::version, 4);
  format::append_integer(bytes, S.rows(), 4);
  format::append_integer(bytes, S.cols(), 8);
  append_real(S.distortion().low);
  append_real(S.distortion().high);
  for (const double value : S.values()) append_real(value);
  for (const std::int32_t position : S.positions()) format::append_integer(bytes, position, 4);
  format::append_integer(bytes, format::compute_checksum(bytes), 4);
  if (const std::error_code error = replace_file(path, bytes)) {
    throw std::runtime_error("sketchls: cannot save " + path.string() + ": " + error.message());
  }
}

/// Reads exactly the sketch that `save_sketch` wrote, for any scalar type T.
/// \param path The file.
/// \throws std::runtime_error with the cause, if the file is missing, truncated, corrupt or of a newer version.
/// \code
/// auto fit = sketchls::ihs(A, b, sketchls::load_sketch("sensors.sketch"));
/// \endcode
template <FloatingScalar T = double>
[[nodiscard]] LearnedSketch<T> load_sketch(const std::filesystem::path& path) {
  namespace format = detail::sketch_file;
  const auto require_valid = [&](bool condition, const std::string& cause) {
    if (!condition) throw std::runtime_error("sketchls: cannot load " + path.string() + ": " + cause);
  };
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  require_valid(!error, error.message());
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  const auto read_up_to = [&](std::uintmax_t end) {
    const std::size_t offset = bytes.size();
    bytes.resize(end);
    require_valid(!file.read(bytes.data() + offset, static_cast<std::streamsize>(end - offset)).fail(),
                  "it cannot be read");
  };

  // The header is checked against the file's size before anything large is allocated.
  read_up_to(std::min<std::uintmax_t>(size, format::header_bytes));
  require_valid(format::magic.starts_with(bytes.substr(0, format::magic.size())), "it is not a sketch file");
  require_valid(size >= format::magic.size() + 4, "it is truncated");
  std::string_view remaining = std::string_view(bytes).substr(format::magic.size());
  const std::uint64_t version = format::read_integer(remaining, 4);
  require_valid(version <= format::version,
                "it has format version " + std::to_string(version) + ", which needs a newer sketchls");
  require_valid(version > 0, "it is corrupt: its version is 0");
  require_valid(size >= format::header_bytes + format::checksum_bytes, "it is truncated");
  const auto read_real = [&] { return std::bit_cast<double>(format::read_integer(remaining, 8)); };
  const auto rows = static_cast<Index>(format::read_integer(remaining, 4));
  const std::uint64_t cols = format::read_integer(remaining, 8);
  const Distortion distortion{read_real(), read_real()};
  const std::uintmax_t body_bytes = size - format::header_bytes - format::checksum_bytes;
  require_valid(cols <= body_bytes / format::column_bytes, "it is truncated");
  require_valid(cols * format::column_bytes == body_bytes, "it is corrupt: it is longer than its header says");

  read_up_to(size);
  remaining = std::string_view(bytes).substr(format::header_bytes);
  std::vector<double> values(cols);
  std::vector<std::int32_t> positions(cols);
  for (double& value : values) value = read_real();
  for (std::int32_t& position : positions) position = static_cast<std::int32_t>(format::read_integer(remaining, 4));
  require_valid(format::read_integer(remaining, 4) ==
                    format::compute_checksum({bytes.data(), bytes.size() - format::checksum_bytes}),
                "it is corrupt: its checksum is wrong");
  try {
    return {rows, std::move(positions), std::move(values), distortion};
  } catch (const std::invalid_argument& invalid) {
    throw std::runtime_error("sketchls: cannot load " + path.string() + ": it is corrupt (" + invalid.what() + ")");
  }
}

}  // namespace sketchls
