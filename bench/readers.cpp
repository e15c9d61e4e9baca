// Throughput and peak memory of the file readers of `./run fit`.

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>

#include <sketchls/core/random.hpp>

#include "fit/read/read.hpp"
#include "support/comparison.hpp"
#include "support/data.hpp"
#include "support/scratch.hpp"

namespace bench_readers {

const bench::Target throughput_target{.title = "Reading a file, MB/s", .min_value = 200};
const bench::Target memory_target{.title = "Reading a large file, peak memory as a multiple of the matrix"};

double count_bytes(const Eigen::MatrixXd& A) { return 8 * static_cast<double>(A.size()); }
double count_bytes(const fit::Sparse& A) { return 12 * static_cast<double>(A.nonZeros()); }

void measure_reading(bench::Measurement& measurement, const std::string& path, const std::string& target) {
  const double matrix_bytes = measurement.time_call([&] {
    const fit::Matrix A = path.ends_with(".mtx") ? fit::read_matrix_market(fit::Text::read_file(path))
                                                 : fit::read_dataset(path, {.target = target}).A;
    return std::visit([](const auto& M) { return count_bytes(M); }, A);
  });
  measurement.metrics["MB_per_s"] =
      static_cast<double>(std::filesystem::file_size(path)) / 1e6 / measurement.metrics["seconds"];
  measurement.metrics["extra/A"] = measurement.metrics["extra_MB"] * 1e6 / matrix_bytes;
}

constexpr int column_count = 20;

/// Reads a generated file of about 100 MB: `make_header(rows)`, then `write_cell(out, i, j, value)` for each of
/// `column_count` random values per row.
void add_generated_file(const std::string& name, const std::string& target, auto make_header, auto write_cell) {
  bench::Comparison comparison("readers/" + name, [] { return scratch::TemporaryDirectory(); });
  comparison.add("read", [=](scratch::TemporaryDirectory& directory, bench::Measurement& measurement) {
    const std::ptrdiff_t rows = bench::shrink_size(400000);
    sketchls::RandomStream random(1);
    std::ofstream out(directory.get_path(name));
    out << make_header(rows);
    for (std::ptrdiff_t i = 0; i < rows; ++i) {
      for (int j = 0; j < column_count; ++j) write_cell(out, i, j, random.normal());
    }
    out.close();
    measure_reading(measurement, directory.get_path(name), target);
  });
  comparison.add_metric(throughput_target, "read", "MB_per_s");
  comparison.add_metric(memory_target, "read", "extra/A");
}

void add_public_file(const std::string& name, const std::string& target) {
  const auto path = support::find_data_file(name);
  if (!path) return;
  bench::Comparison comparison("readers/" + path->filename().string(), [=] { return path->string(); });
  comparison.add("read", [=](const std::string& file, bench::Measurement& measurement) {
    measure_reading(measurement, file, target);
  });
  comparison.add_metric(throughput_target, "read", "MB_per_s");
}

const bench::Group group([] {
  add_generated_file(
      "random.csv", "a", [](auto) { return "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t\n"; },
      [](std::ostream& out, auto, int j, double v) { out << v << (j + 1 < column_count ? ',' : '\n'); });
  add_generated_file(
      "random.svm", "", [](auto) { return ""; },
      [](std::ostream& out, auto i, int j, double v) {
        if (j > 0) out << 50 * j + i % 50 << ':';
        out << v << (j + 1 < column_count ? ' ' : '\n');
      });
  add_generated_file(
      "random.mtx", "",
      [](auto rows) {
        return "%%MatrixMarket matrix coordinate real general\n" + std::to_string(rows) + " 1000 " +
               std::to_string(rows * column_count) + "\n";
      },
      [](std::ostream& out, auto i, int j, double v) {
        out << i + 1 << ' ' << 50 * j + i % 50 + 1 << ' ' << v << '\n';
      });

  add_public_file("csv/bike_hour.csv", "cnt");
  add_public_file("csv/california_housing.csv", "median_house_value");
  add_public_file("csv/diamonds.csv", "price");
  add_public_file("csv/winequality-white.csv", "quality");
  add_public_file("libsvm/a9a", "");
  add_public_file("mtx/well1850.mtx", "");
});

}  // namespace bench_readers
