// Benchmarks that run in child processes: another instruction set, MPI ranks, and the compiler.
#include <array>
#include <cstdio>
#include <format>
#include <stdexcept>

#include <sketchls/core/instruction_set.hpp>

#include "programs/protocol.hpp"
#include "support/problem_set.hpp"
#include "support/shell.hpp"
#include "support/standard_problems.hpp"

namespace processes_bench {

using namespace bench;

const Target avx2_target{.title = "Restricted to AVX2: speedup over the faster QR on OpenBLAS's Haswell kernels",
                         .min_value = 2,
                         .min_mean = 4};
const Target mpi_speedup_target{.title = "Two MPI ranks of one thread: speedup over one rank", .min_value = 1.7};
const Target mpi_bytes_target{.title = "Bytes that the first of two ranks sends or receives in a solve"};
const Target mpi_messages_target{.title = "Messages that the first of two ranks sends or receives in a solve"};
const Target compile_time_target{.title = "Compiling a call of lstsq at -O2, as a multiple of a call of Eigen's COD",
                                 .max_value = 2.5};
const Target precompiled_target{
    .title = "Compiling a call of lstsq with sketchls::compiled, as a multiple of a call of Eigen's COD",
    .max_value = 0.5};

std::string run_command(const std::string& command) {
  std::FILE* pipe = popen(command.c_str(), "r");
  if (pipe == nullptr) throw std::runtime_error("cannot start " + command);
  std::string output;
  std::array<char, 256> line{};
  while (std::fgets(line.data(), line.size(), pipe) != nullptr) output += line.data();
  if (pclose(pipe) != 0) throw std::runtime_error("command failed: " + command);
  return output;
}

/// The command line of a program of bench/programs.
[[maybe_unused]] std::string make_command(const std::string& program, const support::DenseSpec& spec) {
  return std::format("{} {} {} {} {}", shell::quote_argument(SKETCHLS_BENCH_BINARY_DIR "/" + program),
                     shrink_size(spec.rows), shrink_size(spec.cols), spec.condition, get_options().budget_seconds);
}

void declare_avx2() {
  if (!is_supported(sketchls::InstructionSet::Avx2)) return;
  for (const auto& [rows, cols] : standard_shapes) {
    for (const double condition : standard_conditions) {
      const support::DenseSpec spec{.rows = rows, .cols = cols, .condition = condition};
      // OpenBLAS derives its block sizes from the L2 size, and its Haswell kernels overflow their stack buffer at 1 MB.
      Comparison comparison(format_problem_name("avx2", spec), [spec] {
        return run_command("SKETCHLS_INSTRUCTION_SET=avx2 OPENBLAS_CORETYPE=Haswell OPENBLAS_L2_SIZE=512 " +
                           make_command("avx2", spec));
      });
      const auto make_reader = [](const std::string& name) {
        return [name](const std::string& output, Measurement& measurement) {
          read_measurement(output, name, measurement);
        };
      };
      comparison.add("lstsq", make_reader("lstsq"));
      for (const std::string name : {"dgels", "dgeqrt"}) comparison.add_baseline(name, make_reader(name));
      comparison.add_speedup(avx2_target, "lstsq", {"dgels", "dgeqrt"});
    }
  }
}

void declare_mpi() {
#ifdef SKETCHLS_BENCH_MPI
  for (const Eigen::Index rows : {100000, 500000}) {
    for (const double condition : standard_conditions) {
      const support::DenseSpec spec{.rows = rows, .cols = 200, .condition = condition};
      Comparison comparison(format_problem_name("mpi", spec), [spec] { return make_command("ranks", spec); });
      for (const std::string rank_count : {"1", "2"}) {
        comparison.add("ranks_" + rank_count, [rank_count](const std::string& program, Measurement& measurement) {
          const std::string launcher =
              shell::quote_argument(SKETCHLS_SOURCE_DIR "/cmake/mpiexec-local") + " " + rank_count + " ";
          read_measurement(run_command("OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 " + launcher + program), "lstsq",
                           measurement);
        });
      }
      comparison.add_speedup(mpi_speedup_target, "ranks_2", {"ranks_1"});
      comparison.add_metric(mpi_bytes_target, "ranks_2", "bytes");
      comparison.add_metric(mpi_messages_target, "ranks_2", "messages");
    }
  }
#endif
}

void declare_compile_time() {
  Comparison comparison("compile", [] {
    return shell::quote_argument(SKETCHLS_BENCH_CXX) + " -std=c++23 -O2 -c -o /dev/null -isystem " +
           shell::quote_argument(SKETCHLS_BENCH_EIGEN) + " -I " +
           shell::quote_argument(SKETCHLS_SOURCE_DIR "/include") + " ";
  });
  const auto add_compilation = [&](const std::string& name, const std::string& file, const std::string& flags = "") {
    comparison.add(name, [=](const std::string& compiler, Measurement& measurement) {
      measurement.time_call([&] {
        return run_command(compiler + flags + shell::quote_argument(SKETCHLS_SOURCE_DIR "/bench/programs/" + file));
      });
    });
  };
  add_compilation("calls_lstsq", "calls_lstsq.cpp");
  add_compilation("calls_compiled_lstsq", "calls_lstsq.cpp", "-DSKETCHLS_PRECOMPILED ");
  add_compilation("calls_compiled_lstsq_alone", "calls_lstsq.cpp", "-DSKETCHLS_PRECOMPILED -DONLY_LSTSQ ");
  add_compilation("calls_eigen", "calls_eigen.cpp");
  comparison.add_cost_ratio(compile_time_target, "calls_lstsq", {"calls_eigen"});
  comparison.add_cost_ratio(precompiled_target, "calls_compiled_lstsq", {"calls_eigen"});
  comparison.add_cost_ratio(precompiled_target, "calls_compiled_lstsq_alone", {"calls_eigen"});
}

const Group group([] {
  declare_avx2();
  declare_mpi();
  declare_compile_time();
});

}  // namespace processes_bench
