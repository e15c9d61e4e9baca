"""Tests of the renderer: python3 -m unittest discover -s bench/manual"""

import unittest
from xml.etree import ElementTree

from cells import (
    MISSING,
    Case,
    Table,
    escape_markdown,
    format_duration,
    make_speedup_cell,
    make_time_cell,
    render_table,
)
from plot import render_plot
from publish import list_groups
from results import Measurement, Measurements
from tables import TABLES

CASE = Case("label", "group/problem", "sketchls", ["first", "second"])


def make_measurement(seconds: float, is_baseline: bool = True, is_accurate: bool = True) -> Measurement:
    return Measurement(metrics={"seconds": seconds}, note="", is_accurate=is_accurate, is_baseline=is_baseline)


def make_measurements(subject_seconds: float) -> Measurements:
    return {
        "group/problem/sketchls": make_measurement(subject_seconds, is_baseline=False),
        "group/problem/first": make_measurement(6),
        "group/problem/second": make_measurement(3, is_accurate=False),
    }


class RenderTest(unittest.TestCase):
    def test_speedup_uses_the_fastest_baseline_even_if_inaccurate(self) -> None:
        self.assertEqual(make_speedup_cell([CASE]).render(make_measurements(1)), "3.0×")
        self.assertEqual(make_time_cell("group/problem/second").render(make_measurements(1)), "3.00 s†")

    def test_loss_is_bold(self) -> None:
        self.assertEqual(make_speedup_cell([CASE]).render(make_measurements(4)), "**0.75×**")

    def test_speedup_needs_every_baseline(self) -> None:
        measurements = make_measurements(1)
        del measurements["group/problem/second"]
        self.assertEqual(make_speedup_cell([CASE]).render(measurements), MISSING)

    def test_inaccurate_subject_has_no_time_or_speedup(self) -> None:
        measurements = make_measurements(1)
        measurements[CASE.subject_name]["is_accurate"] = False
        self.assertEqual(make_speedup_cell([CASE]).render(measurements), MISSING)
        self.assertEqual(make_time_cell(CASE.subject_name).render(measurements), "**inaccurate**")

    def test_row_without_results_is_omitted(self) -> None:
        table = Table(["A", "B"], [["label", make_time_cell(CASE.subject_name)]])
        self.assertEqual(render_table(table, {}), "| A | B |\n|---|---|\n")

    def test_duration_rounds_into_the_next_unit(self) -> None:
        self.assertEqual([format_duration(t) for t in (0.99996, 0.0456, 7e-6)], ["1.00 s", "45.6 ms", "7.00 µs"])

    def test_text_is_escaped(self) -> None:
        self.assertEqual(escape_markdown("a|b\n<!-- *c* -->"), r"a\|b \<!-- \*c\* --\>")

    def test_complete_results_fill_every_row_and_the_plot(self) -> None:
        measurements = {name: make_measurement(1) for names in list_groups().values() for name in names}
        for table in TABLES.values():
            self.assertEqual(render_table(table, measurements).count("\n"), len(table.rows) + 2)
        labels = [element.text for element in ElementTree.fromstring(render_plot(measurements))]
        self.assertEqual(labels.count("1.00 s"), 8 * 4 + 4)  # The normal equations have four bars.


if __name__ == "__main__":
    unittest.main()
