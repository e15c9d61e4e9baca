"""The README's plot, as SVG: a bar for each solver's time on each standard dense problem."""

from xml.sax.saxutils import escape

from cells import format_duration
from results import Measurements, get_metric
from tables import DENSE, DENSE_SHAPES

# Label, benchmark name and colour. The colours are from Okabe and Ito's palette for colour-blind readers.
SERIES = (
    ("sketchls::lstsq", "lstsq_column_major", "#0072B2"),
    ("MKL dgetsls", "mkl_dgetsls", "#CC79A7"),
    ("LAPACK dgeqrt", "dgeqrt", "#009E73"),
    ("LAPACK dgels", "dgels", "#D55E00"),
    ("normal equations (κ = 1e2 only)", "normal_equations", "#999999"),
)

# In pixels.
LABEL_WIDTH, PANEL_WIDTH, MAX_BAR_LENGTH = 120, 395, 320
TOP_MARGIN, BAR_PITCH, LEGEND_PITCH = 70, 16, 155
GROUP_PITCH = (len(SERIES) + 1) * BAR_PITCH


def format_text(x: float, y: float, text: str, font_size: int = 13) -> str:
    return f'<text x="{x:.1f}" y="{y}" font-size="{font_size}">{escape(text)}</text>'


def format_bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR_PITCH - 3}" fill="{colour}"/>'


def render_plot(measurements: Measurements) -> str:
    """All bars share one linear scale. A benchmark without a result has no bar."""
    bars = [
        (LABEL_WIDTH + column * PANEL_WIDTH, TOP_MARGIN + row * GROUP_PITCH + index * BAR_PITCH, seconds, colour)
        for column, cases in enumerate(DENSE.values())
        for row, case in enumerate(cases)
        for index, (_, name, colour) in enumerate(SERIES)
        if (seconds := get_metric(measurements, f"{case.problem}/{name}"))
    ]
    max_seconds = max((seconds for _, _, seconds, _ in bars), default=1)
    width, height = LABEL_WIDTH + len(DENSE) * PANEL_WIDTH, TOP_MARGIN + len(DENSE_SHAPES) * GROUP_PITCH
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    for index, (label, _, colour) in enumerate(SERIES):
        x = 10 + index * LEGEND_PITCH
        lines += [format_bar(x, 10, 13, colour), format_text(x + 18, 21, label)]
    for column, condition in enumerate(DENSE):
        title = f"Time to solve at condition number {condition}"
        lines.append(format_text(LABEL_WIDTH + column * PANEL_WIDTH, TOP_MARGIN - 14, title, 15))
    for row, shape in enumerate(DENSE_SHAPES):
        lines.append(format_text(10, TOP_MARGIN + row * GROUP_PITCH + 2 * BAR_PITCH + 4, shape.replace("x", "×")))
    for x, y, seconds, colour in bars:
        length = MAX_BAR_LENGTH * seconds / max_seconds
        lines += [format_bar(x, y, length, colour), format_text(x + length + 5, y + 11, format_duration(seconds), 12)]
    return "\n".join([*lines, "</svg>\n"])
