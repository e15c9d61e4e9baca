#pragma once

// Line and point plots, saved as SVG through gnuplot, with their data saved as CSV:
//
//   plot::Panel panel{.title = "Convergence", .x_label = "iteration", .y_label = "error", .log_y = true};
//   panel.add_point("SJLT", iteration, error);  // one point; a new name starts a new series
//   panel.series.push_back({.name = "bound", .x = xs, .y = ys, .style = plot::Style::Dashed});
//   plot::save_figure("plots/convergence", {panel});  // plots/convergence.svg and plots/convergence.csv

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <ostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/shell.hpp"

namespace plot {

enum class Style { LinesAndPoints, Lines, Dashed, Points };

struct Series {
  std::string name{};  ///< If empty, the series has no legend entry.
  std::vector<double> x{};
  std::vector<double> y{};
  Style style = Style::LinesAndPoints;
};

struct Panel {
  std::string title{};
  std::string x_label{};
  std::string y_label{};
  bool log_x = false;
  bool log_y = false;
  std::vector<double> x_ticks{};  ///< Also set the range of the axis. If empty, gnuplot chooses both.
  std::vector<Series> series{};

  /// Appends a point to the series of this name.
  void add_point(const std::string& name, double x, double y, Style style = Style::LinesAndPoints) {
    auto position = std::ranges::find(series, name, &Series::name);
    if (position == series.end()) position = series.insert(position, {.name = name, .style = style});
    position->x.push_back(x);
    position->y.push_back(y);
  }
};

namespace detail {

/// Encloses `text` in `quote` and doubles each `quote` in it, as gnuplot and CSV require. Control characters become
/// spaces.
inline std::string quote_text(std::string_view text, char quote = '\'') {
  std::string out(1, quote);
  for (const char c : text) out.append(c == quote ? 2 : 1, static_cast<unsigned char>(c) < ' ' ? ' ' : c);
  return out + quote;
}

/// Spreadsheets evaluate a cell that starts with one of = + - @ as a formula, unless an apostrophe precedes it.
inline std::string format_csv_cell(const std::string& text) {
  return quote_text(text.find_first_of("=+-@") == 0 ? "'" + text : text, '"');
}

/// gnuplot escapes its SVG text except for "&#x", so an invisible word joiner (U+2060) is inserted after that "&".
inline std::string format_label(std::string text) {
  for (auto offset = text.find("&#"); offset != std::string::npos; offset = text.find("&#", offset + 1))
    text.insert(offset + 1, "\u2060");
  return quote_text(text);
}

inline std::string format_csv(const std::vector<Panel>& panels) {
  std::ostringstream out;
  out.precision(12);
  out << "panel,series,x,y\n";
  for (const Panel& panel : panels) {
    for (const Series& s : panel.series) {
      if (s.x.size() != s.y.size()) throw std::invalid_argument("plot: x and y of \"" + s.name + "\" differ in length");
      for (std::size_t i = 0; i < s.x.size(); ++i) {
        out << format_csv_cell(panel.title) << ',' << format_csv_cell(s.name) << ',' << s.x[i] << ',' << s.y[i] << '\n';
      }
    }
  }
  return out.str();
}

inline void set_x_ticks(std::ostream& out, const Panel& panel) {
  out << "set autoscale x\nset xtics autofreq\n";
  if (panel.x_ticks.empty()) return;
  constexpr double margin = 0.04;  // Fraction of the axis range added at each end.
  const auto extend_limit = [&](double end, double other) {
    return panel.log_x ? end * std::pow(end / other, margin) : end + margin * (end - other);
  };
  const auto [low, high] = std::ranges::minmax(panel.x_ticks);
  if (low < high) out << "set xrange [" << extend_limit(low, high) << ':' << extend_limit(high, low) << "]\n";
  out << "set xtics (";
  for (const char* separator = ""; const double tick : panel.x_ticks) out << std::exchange(separator, ", ") << tick;
  out << ")\n";
}

/// `series_names` lists the series drawn so far, so that a name has the same colour in every panel.
inline void draw_panel(std::ostream& out, const Panel& panel, std::vector<std::string>& series_names) {
  constexpr std::array styles{"linespoints ps 0.6", "lines", "lines dt 2", "points ps 0.7"};
  constexpr std::array colours{"0072B2", "D55E00", "009E73", "CC79A7", "E69F00", "56B4E9", "000000", "999999"};
  constexpr std::array markers{7, 5, 9, 13, 11};
  const auto is_drawable = [](double v, bool is_logarithmic) { return std::isfinite(v) && (!is_logarithmic || v > 0); };

  // The empty line under the x label keeps the legend from overlapping it.
  out << "set title " << format_label(panel.title) << "\nset xlabel " << format_label(panel.x_label)
      << ".\"\\n\"\nset ylabel " << format_label(panel.y_label) << "\nunset logscale\n"
      << (panel.log_x ? "set logscale x\n" : "") << (panel.log_y ? "set logscale y\n" : "");
  set_x_ticks(out, panel);
  out << "plot ";
  std::ostringstream data;
  data.precision(12);
  for (const Series& s : panel.series) {
    const auto index = static_cast<std::size_t>(std::ranges::find(series_names, s.name) - series_names.begin());
    if (index == series_names.size() || s.name.empty()) series_names.push_back(s.name);
    const std::size_t style_index = s.name.empty() ? series_names.size() - 1 : index;
    out << "'-' using 1:2 title " << format_label(s.name) << " with " << styles.at(static_cast<std::size_t>(s.style));
    if (s.style == Style::LinesAndPoints || s.style == Style::Points)
      out << " pt " << markers[style_index % markers.size()];
    out << " lw 2 lc rgb '#" << colours[style_index % colours.size()] << "', ";
    for (std::size_t i = 0; i < s.x.size(); ++i) {
      if (is_drawable(s.x[i], panel.log_x) && is_drawable(s.y[i], panel.log_y)) data << s.x[i] << ' ' << s.y[i];
      data << '\n';  // A blank line is a gap in the curve.
    }
    data << "e\n";
  }
  out << '\n' << data.str();
}

inline void write_file(const std::filesystem::path& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush)) throw std::runtime_error("plot: cannot write " + path.string());
}

}  // namespace detail

/// Writes STEM.csv and STEM.svg, with up to `column_count` panels per row, and returns the path of the SVG.
inline std::string save_figure(const std::filesystem::path& stem, const std::vector<Panel>& panels,
                               std::size_t column_count = 2) {
  if (panels.empty() || column_count == 0 ||
      std::ranges::any_of(panels, [](const Panel& p) { return p.series.empty(); })) {
    throw std::invalid_argument("plot: no panels, an empty panel or column_count = 0 for " + stem.string());
  }
  const std::string base = stem.string();
  if (stem.has_parent_path()) std::filesystem::create_directories(stem.parent_path());
  detail::write_file(base + ".csv", detail::format_csv(panels));

  column_count = std::min(column_count, panels.size());
  const std::size_t row_count = (panels.size() + column_count - 1) / column_count;
  std::ostringstream script;
  script << "set encoding utf8\nset terminal svg noenhanced size " << (column_count == 1 ? 760 : 540 * column_count)
         << ',' << 460 * row_count << " font 'sans-serif,13' background 'white'\n"
         << "set grid lc rgb '#cccccc'\nset border 3\nset tics nomirror\nset format xy '%g'\n"
         << "set key below Left reverse samplen 2\nset multiplot layout " << row_count << ',' << column_count << '\n';
  std::vector<std::string> series_names;
  for (const Panel& panel : panels) detail::draw_panel(script, panel, series_names);
  script << "unset multiplot\n";

  const std::string script_path = base + ".gnuplot.tmp";
  const std::string temporary_svg_path = base + ".svg.tmp";
  detail::write_file(script_path, script.str());
  const int status = std::system(
      ("gnuplot <" + shell::quote_argument(script_path) + " >" + shell::quote_argument(temporary_svg_path)).c_str());
  std::filesystem::remove(script_path);
  if (status != 0) {
    std::filesystem::remove(temporary_svg_path);
    throw std::runtime_error("plot: gnuplot is missing or failed (Debian's package is gnuplot-nox); the data is in " +
                             base + ".csv");
  }
  std::filesystem::rename(temporary_svg_path, base + ".svg");
  return base + ".svg";
}

}  // namespace plot
