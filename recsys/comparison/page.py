"""A comparison as one HTML file, with no script and nothing to fetch."""

import math
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from recsys.comparison.tables import Result, Table, label, tables
from recsys.core.errors import InputError
from recsys.storage import files
from recsys.storage.files import StoragePath

_HEAD = """<!doctype html>
<meta name="generator" content="recsys">
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>recsys comparison</title>
<style>
:root { color-scheme: light dark; --accent: #2b7bd6 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1, h2 { overflow-wrap: anywhere } h2 { font-size: 1.05rem; margin: 2rem 0 .5rem }
div { overflow-x: auto } table { border-collapse: collapse; width: 100% }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #8884; text-align: right }
td { font-variant-numeric: tabular-nums; white-space: nowrap }
tr > :first-child { text-align: left; white-space: normal }
svg { width: 100%; font-size: 12px; fill: currentColor } svg line { stroke: #8884 }
svg .group line { stroke: var(--accent) } svg circle { fill: var(--accent) }
ol { columns: 16rem; overflow-wrap: anywhere }
</style>
"""
_METHOD = """<h2>Method</h2>
<p>Each target is ranked against the whole catalogue, and seeds are averaged.
Intervals resample sessions or users. The p-value is a paired t-test's over those, with Holm's
correction for all pairs of rows. Neither covers the luck of the seeds, which the paired t-test over
seeds does. Head, middle and tail each have a third of the first run's training clicks.</p>
"""
_WIDTH, _HEIGHT, _MARGIN = 900, 400, 50
_FIGURES = ("low", "mean", "high")


class Point(NamedTuple):
    mark: str  # beside the point
    name: str
    seconds: float
    low: float
    mean: float
    high: float


def check_writable(path: StoragePath) -> None:
    if path.is_dir() or (
        path.exists() and files.read_bytes(path)[:50] not in (b"", _HEAD[:50].encode())
    ):
        raise InputError(f"{path} exists and is not a report. Choose another --html.")


def write_page(result: Result, path: StoragePath) -> None:
    check_writable(path)
    first, *others = ("".join(_table(table)) for table in tables(result))
    title = f"<h1>Best by {result['metric'].upper()}: {escape(label(result['groups'][0]))}</h1>"
    with files.replacing(path) as partial:
        warnings = [others.pop()] if result["warnings"] else []
        parts = [
            _HEAD + title,
            *warnings,
            first,
            *others[:1],
            *_plots(result),
            *others[1:],
            _METHOD,
        ]
        partial.write_text("\n".join(parts), encoding="utf-8")


def _table(table: Table) -> Iterator[str]:
    yield f"<h2>{escape(table.title)}</h2><div><table>"
    for tag, rows in (("th", [table.header]), ("td", table.rows)):
        for row in rows:
            yield f"\n<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>"
    yield "</table></div>"


def points_of(result: Result) -> list[Point]:
    """The plot's points, numbered from the best down."""
    groups = [own for own in result["groups"] if own["seconds"] is not None]
    return [
        Point(str(n), label(own), own["seconds"], *(100 * figures[k] for k in _FIGURES))
        for n, own in enumerate(groups, 1)
        for figures in [own["metrics"][result["metric"]]]
    ]


def _plots(result: Result) -> Iterator[str]:
    """Plot accuracy against training time, and again for the leaders if others crowd them."""
    metric, points = result["metric"], points_of(result)
    if points:
        yield f"<h2>{metric.upper()} in percent, against training time</h2>"
        yield from plot(points)
        leaders = [point for point in points if point.mean >= 0.9 * points[0].mean]
        if 2 < len(leaders) < len(points):
            yield from ("<h2>The leaders alone</h2>", *plot(leaders))
        yield f"<ol>{''.join(f'<li>{escape(point.name)}</li>' for point in points)}</ol>"


def plot(points: list[Point]) -> Iterator[str]:
    times = _ticks(min(p.seconds for p in points), max(p.seconds for p in points))
    values = _ticks(min(p.low for p in points), max(p.high for p in points))

    def x(time: float) -> int:
        return round(_MARGIN + (time - times[0]) / (times[-1] - times[0]) * (_WIDTH - 2 * _MARGIN))

    def y(value: float) -> int:
        return round(10 + (values[-1] - value) / (values[-1] - values[0]) * (_HEIGHT - _MARGIN))

    def line(time: float, value: float, to_time: float, to_value: float) -> str:
        return f'<line x1="{x(time)}" y1="{y(value)}" x2="{x(to_time)}" y2="{y(to_value)}"/>'

    yield f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="A plot of the table">'
    for time in times:
        yield line(time, values[0], time, values[-1])
        yield f'<text x="{x(time)}" y="{_HEIGHT - 20}" text-anchor="middle">{time:,g} s</text>'
    for value in values:
        yield line(times[0], value, times[-1], value)
        yield f'<text x="{_MARGIN - 8}" y="{y(value) + 4}" text-anchor="end">{value:g}</text>'
    for mark, name, time, low, mean, high in points:
        yield f'<g class="group"><title>{escape(name)}</title>{line(time, low, time, high)}'
        yield f'<circle cx="{x(time)}" cy="{y(mean)}" r="4"/>'
        beside = [
            x(other.seconds) - x(time) for other in points if abs(y(other.mean) - y(mean)) < 12
        ]
        right, down, anchor = _label_place(7 * len(mark) + 10, beside)
        yield f'<text x="{x(time) + right}" y="{y(mean) + down}" text-anchor="{anchor}">'
        yield f"{escape(mark)}</text></g>"
    yield "</svg>"


def _label_place(width: int, neighbours: list[int]) -> tuple[int, int, str]:
    """A label's offset from its point, and its anchor. `neighbours` are other points' offsets."""
    if not any(0 < offset < width for offset in neighbours):
        return 6, 4, "start"
    if not any(-2 * width < offset < 0 for offset in neighbours):  # Those have labels too.
        return -6, 4, "end"
    return 0, 17, "middle"


def _ticks(least: float, most: float) -> list[float]:
    """About six round numbers that cover the range."""
    rough = max(most - least, 0.05) / 6
    step = next(s for n in (1, 2, 5, 10) if (s := n * 10 ** math.floor(math.log10(rough))) >= rough)
    return [n * step for n in range(math.floor(least / step), math.floor(most / step) + 2)]
