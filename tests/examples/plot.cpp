#include "support/plot.hpp"

#include <string>

#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace plot_tests {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("plot labels are escaped in the SVG and the CSV") {
  const scratch::TemporaryDirectory directory;
  plot::Panel panel{.title = "it's `pwd` a_b", .x_label = "&#x", .log_y = true};
  for (const double x : {0.0, 1.0, 2.0}) panel.add_point("=<b>\"R&D\"\n", x, x);
  const std::string svg = scratch::read_file(plot::save_figure(directory.get_path("it's here"), {panel, panel}));

  CHECK_THAT(svg, ContainsSubstring("it's `pwd` a_b"));
  CHECK_THAT(svg, ContainsSubstring("R&amp;D") && !ContainsSubstring("R&D"));
  CHECK_THAT(svg, !ContainsSubstring("<b>") && !ContainsSubstring("&#x"));
  CHECK_THAT(scratch::read_file(directory.get_path("it's here.csv")), ContainsSubstring(R"("'=<b>""R&D"" ",2,2)"));
}

TEST_CASE("plot applies x_ticks only to the panel that sets them") {
  const scratch::TemporaryDirectory directory;
  const plot::Panel automatic_ticks{.log_x = true, .series = {{.x = {37, 2345}, .y = {1, 2}}}};
  plot::Panel explicit_ticks = automatic_ticks;
  explicit_ticks.x_ticks = {37, 2345};
  const std::string svg =
      scratch::read_file(plot::save_figure(directory.get_path("p"), {explicit_ticks, automatic_ticks}));

  for (const std::string tick : {">37<", ">2345<", ">100<", ">10000<"}) {
    CHECK_THAT(svg, ContainsSubstring(tick));
    CHECK(svg.find(tick) == svg.rfind(tick));
  }
}

TEST_CASE("plot rejects a series whose x and y differ in length") {
  const scratch::TemporaryDirectory directory;
  const plot::Panel panel{.series = {{.name = "a", .x = {1, 2}, .y = {1}}}};
  CHECK_THROWS_WITH(plot::save_figure(directory.get_path("p"), {panel}), ContainsSubstring("differ in length"));
}

}  // namespace plot_tests
