#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

#include <mpi.h>

#include <sketchls/core/errors.hpp>
#include <sketchls/core/memory.hpp>
#include <sketchls/core/team.hpp>
#include <sketchls/distributed/common_build.hpp>

namespace sketchls::mpi {

/// The ranks of a communicator as a `Team`. Construction and destruction are collective. It uses a duplicate of the
/// communicator, so its messages cannot match the caller's. During its lifetime, the constructing thread uses the
/// fastest instruction set that all the ranks support.
class Communicator final : public Team {
 public:
  /// \param comm The ranks that share the problem.
  /// \param rows The number of rows that this rank holds.
  /// \param most_bytes The maximum message size. Longer messages are split, since MPI counts are `int`.
  /// \throws std::invalid_argument if MPI is not running, or on all ranks if their programs were built differently.
  Communicator(MPI_Comm comm, Index rows, std::size_t most_bytes = std::size_t{1} << 30U)
      : Communicator(comm, MessageLimit{most_bytes}) {
    const std::int64_t local_rows = rows;
    check_error_code(MPI_Scan(&local_rows, &first_row_, 1, MPI_INT64_T, MPI_SUM, comm_));
    first_row_ -= local_rows;
    const auto [set, cores] = sketchls::detail::negotiate_machine_setting(*this, rank_);
    pinned_.emplace(set, cores);
  }

  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  /// Frees the duplicate.
  ~Communicator() override {
    if (!is_finalised()) MPI_Comm_free(&comm_);
  }

  /// Returns the number of this rank.
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] Index first_row() const override { return first_row_; }
  [[nodiscard]] bool is_last() const override { return rank_ + 1 == size_; }

  /// A binomial tree reduction to rank 0, then a broadcast. `MPI_Allreduce` guarantees neither a fixed order nor
  /// identical results on all ranks.
  void reduce(void* data, std::size_t bytes, Combine combine) const override {
    if (size_ == 1 || bytes == 0) return;
    sketchls::detail::Buffer<std::byte> remote;
    for (std::int64_t step = 1; step < size_; step *= 2) {
      const int partner = static_cast<int>(rank_ ^ step);
      if (partner < rank_) {
        for_each_segment(data, bytes, [&](void* segment, int count) {
          return MPI_Send(segment, count, MPI_BYTE, partner, 0, comm_);
        });
        break;
      }
      if (partner >= size_) continue;
      for_each_segment(remote.reserve(static_cast<Index>(bytes)), bytes, [&](void* segment, int count) {
        return MPI_Recv(segment, count, MPI_BYTE, partner, 0, comm_, MPI_STATUS_IGNORE);
      });
      combine(data, remote.data());
    }
    for_each_segment(data, bytes,
                     [&](void* segment, int count) { return MPI_Bcast(segment, count, MPI_BYTE, 0, comm_); });
  }

 private:
  struct MessageLimit {
    std::size_t bytes;
  };

  /// The public constructor delegates to this one, so that the destructor runs even if its body throws.
  Communicator(MPI_Comm comm, MessageLimit limit) : max_message_bytes_(limit.bytes) {
    int initialised = 0;
    MPI_Initialized(&initialised);
    sketchls::detail::require(initialised != 0 && comm != MPI_COMM_NULL,
                              "comm must be a communicator of an initialised MPI");
    sketchls::detail::require(!is_finalised(), "comm cannot be used after MPI_Finalize");
    check_error_code(MPI_Comm_dup(comm, &comm_));
    check_error_code(MPI_Comm_rank(comm_, &rank_));
    check_error_code(MPI_Comm_size(comm_, &size_));
  }

  static bool is_finalised() {
    int flag = 0;
    MPI_Finalized(&flag);
    return flag != 0;
  }

  static void check_error_code(int code) {
    if (code != MPI_SUCCESS)
      throw std::runtime_error("sketchls: an MPI call failed with error code " + std::to_string(code));
  }

  void for_each_segment(void* data, std::size_t bytes, sketchls::detail::FunctionRef<int(void*, int)> call) const {
    for (std::size_t offset = 0; offset < bytes; offset += max_message_bytes_) {
      check_error_code(
          call(static_cast<std::byte*>(data) + offset, static_cast<int>(std::min(max_message_bytes_, bytes - offset))));
    }
  }

  std::size_t max_message_bytes_;
  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  std::int64_t first_row_ = 0;
  std::optional<PinnedInstructionSet> pinned_;
};

}  // namespace sketchls::mpi
