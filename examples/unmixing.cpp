// Spectral unmixing: estimates the abundance of each material in each pixel of an image, given the materials' spectra.

#include <cmath>
#include <print>

#include <sketchls/bounded_lstsq.hpp>

int main() {
  constexpr int band_count = 198;
  constexpr int pixel_count = 100 * 100;
  const char* material_names[] = {"water", "soil", "trees", "road"};

  // One column for each material: its reflectance from 0.4 to 2.5 µm.
  const Eigen::ArrayXd wavelength = Eigen::ArrayXd::LinSpaced(band_count, 0.4, 2.5);
  const auto gaussian_peak = [&](double centre, double width) {
    return (-((wavelength - centre) / width).square()).exp().eval();
  };
  Eigen::MatrixXd spectra(band_count, 4);
  spectra.col(0) = 0.12 * gaussian_peak(0.5, 0.2);
  spectra.col(1) = 0.35 * gaussian_peak(1.7, 1.1);
  spectra.col(2) = 0.08 * gaussian_peak(0.55, 0.05) + 0.5 * gaussian_peak(1.0, 0.3) + 0.25 * gaussian_peak(1.65, 0.15);
  spectra.col(3) = 0.2 + 0.04 * wavelength;

  // One column for each pixel. Each mixes two materials, and the sensor adds noise.
  sketchls::RandomStream random(1);
  Eigen::MatrixXd x_true = Eigen::MatrixXd::Zero(4, pixel_count);
  for (auto pixel : x_true.colwise()) {
    const double fraction = random.uniform();
    pixel[random.below(4)] += fraction;
    pixel[random.below(4)] += 1 - fraction;
  }
  const Eigen::MatrixXd image =
      spectra * x_true + Eigen::MatrixXd::NullaryExpr(band_count, pixel_count, [&] { return 0.02 * random.normal(); });

  // Water vapour absorbs near 1.4 and 1.9 µm, so those bands get weight zero.
  const Eigen::VectorXd band_weights =
      ((wavelength - 1.4).abs() > 0.05 && (wavelength - 1.9).abs() > 0.07).cast<double>();
  const auto fit = sketchls::nnls(spectra, image, {.weights = band_weights});
  const auto unconstrained = sketchls::lstsq(spectra, image, {.weights = band_weights});

  std::println("{} pixels: {}\n", pixel_count, to_string(fit.status));
  std::println("{:<8} {:>6} {:>12} {:>14} {:>15}", "", "cover", "exact zeros", "error of nnls", "error of lstsq");
  for (int j = 0; j < 4; ++j) {
    const auto compute_rms_error = [&](const Eigen::MatrixXd& x) {
      return (x.row(j) - x_true.row(j)).norm() / std::sqrt(pixel_count);
    };
    std::println("{:<8} {:5.1f}% {:12} {:14.4f} {:15.4f}", material_names[j], 100 * fit.x.row(j).mean(),
                 (fit.x.row(j).array() == 0).count(), compute_rms_error(fit.x), compute_rms_error(unconstrained.x));
  }
  return fit.converged() ? 0 : 1;
}
