"""Table cells that are computed from benchmarks, and Markdown formatting."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from results import Measurements, get_metric

MISSING = "–"


@dataclass(frozen=True)
class Cell:
    """`render` returns Markdown, and reads only the benchmarks in `names`."""

    names: tuple[str, ...]
    render: Callable[[Measurements], str]


Row = list[Cell | str]


@dataclass(frozen=True)
class Table:
    """`header` and the strings in `rows` are Markdown."""

    header: list[str]
    rows: list[Row]


@dataclass(frozen=True)
class Case:
    """A row's benchmarks: `problem`/`subject` measures sketchls, and each `problem`/baseline another solver."""

    label: str
    problem: str
    subject: str
    baselines: Sequence[str]

    @property
    def subject_name(self) -> str:
        return f"{self.problem}/{self.subject}"

    @property
    def baseline_names(self) -> tuple[str, ...]:
        return tuple(f"{self.problem}/{baseline}" for baseline in self.baselines)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.subject_name, *self.baseline_names)

    def find_fastest_baseline(self, measurements: Measurements) -> tuple[float, str] | None:
        """Returns its time and name, or None unless every baseline has a time: a missing one may be the fastest."""
        times = [(seconds, name) for name in self.baseline_names if (seconds := get_metric(measurements, name))]
        return min(times) if times and len(times) == len(self.baselines) else None

    def compute_speedup(self, measurements: Measurements) -> float | None:
        seconds, fastest = get_metric(measurements, self.subject_name), self.find_fastest_baseline(measurements)
        return fastest[0] / seconds if seconds and fastest else None


def escape_markdown(text: str) -> str:
    """Makes `text` literal inside a table cell."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))


def format_number(value: float, digits: int = 3) -> str:
    """Rounds to `digits` significant digits, without an exponent."""
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    decimal_count = digits - 1 - exponent
    return f"{round(value, decimal_count):.{max(decimal_count, 0)}f}"


def format_duration(seconds: float) -> str:
    scale, unit = (1.0, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{format_number(seconds * scale)} {unit}"


def format_speedup(value: float) -> str:
    """A loss is bold."""
    text = format_number(value, 2) + "×"
    return f"**{text}**" if value < 1 else text


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in [header, *rows]]
    return lines[0] + "|---" * len(header) + "|\n" + "".join(lines[1:])


def render_table(table: Table, measurements: Measurements) -> str:
    """Omits the rows for which no benchmark has a result."""
    return format_table(
        table.header,
        (
            [cell.render(measurements) if isinstance(cell, Cell) else cell for cell in row]
            for row in table.rows
            if any(name in measurements for name in list_benchmarks([row]))
        ),
    )


def list_benchmarks(rows: Iterable[Row]) -> list[str]:
    return [name for row in rows for cell in row if isinstance(cell, Cell) for name in cell.names]


def format_time(measurements: Measurements, name: str) -> str:
    """An inaccurate baseline gets a dagger, and an inaccurate sketchls solution gets no time."""
    if name not in measurements:
        return MISSING
    seconds = get_metric(measurements, name)
    if seconds is None:
        return "**inaccurate**"
    return format_duration(seconds) + ("" if measurements[name]["is_accurate"] else "†")


def make_time_cell(name: str) -> Cell:
    return Cell((name,), lambda measurements: format_time(measurements, name))


def make_method_cell(name: str) -> Cell:
    """The note of a fit is "METHOD, N iterations"."""

    def render(measurements: Measurements) -> str:
        return escape_markdown(measurements[name]["note"].partition(",")[0]) if name in measurements else MISSING

    return Cell((name,), render)


def make_metric_cell(name: str, metric: str, format_value: Callable[[float], str] = format_number) -> Cell:
    def render(measurements: Measurements) -> str:
        value = get_metric(measurements, name, metric)
        return MISSING if value is None else format_value(value)

    return Cell((name,), render)


def make_ratio_cell(numerator_name: str, denominator_name: str, metric: str = "seconds") -> Cell:
    def render(measurements: Measurements) -> str:
        numerator = get_metric(measurements, numerator_name, metric)
        denominator = get_metric(measurements, denominator_name, metric)
        return format_number(numerator / denominator, 2) if numerator is not None and denominator else MISSING

    return Cell((numerator_name, denominator_name), render)


def make_speedup_cell(cases: Sequence[Case], reduce: Callable[[list[float]], float] = geometric_mean) -> Cell:
    """Reduces the speed-ups of `cases` to one. The cell is empty unless all of them have a speed-up."""

    def render(measurements: Measurements) -> str:
        speedups = [speedup for case in cases if (speedup := case.compute_speedup(measurements))]
        return format_speedup(reduce(speedups)) if len(speedups) == len(cases) else MISSING

    return Cell(tuple(name for case in cases for name in case.names), render)


def make_fastest_baseline_cell(case: Case, labels: dict[str, str]) -> Cell:
    """The time of the fastest baseline, and its entry in `labels`."""
    label_of_name = dict(zip(case.baseline_names, (labels[baseline] for baseline in case.baselines), strict=True))

    def render(measurements: Measurements) -> str:
        fastest = case.find_fastest_baseline(measurements)
        return f"{format_time(measurements, fastest[1])}, {label_of_name[fastest[1]]}" if fastest else MISSING

    return Cell(case.baseline_names, render)
