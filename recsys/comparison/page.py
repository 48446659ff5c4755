"""A comparison as one HTML file, with no script and nothing to fetch."""

import math
from collections.abc import Iterator
from html import escape

from recsys import files
from recsys.comparison.tables import Result, Table, label, tables
from recsys.errors import InputError
from recsys.files import Place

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


def check_writable(path: Place) -> None:
    if path.is_dir() or (
        path.exists() and files.read_bytes(path)[:50] not in (b"", _HEAD[:50].encode())
    ):
        raise InputError(f"{path} exists and is not a report. Choose another --html.")


def write_page(result: Result, path: Place) -> None:
    check_writable(path)
    first, *others = ("".join(_table(table)) for table in tables(result))
    title = f"<h1>Best by {result['metric'].upper()}: {escape(label(result['groups'][0]))}</h1>"
    with files.replacing(path) as partial:
        warnings = [others.pop()] if result["warnings"] else []
        parts = [_HEAD + title, *warnings, first, *others[:1], *_plot(result), *others[1:], _METHOD]
        partial.write_text("\n".join(parts), encoding="utf-8")


def _table(table: Table) -> Iterator[str]:
    yield f"<h2>{escape(table.title)}</h2><div><table>"
    for tag, rows in (("th", [table.header]), ("td", table.rows)):
        for row in rows:
            yield f"\n<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>"
    yield "</table></div>"


def _plot(result: Result) -> Iterator[str]:
    """Accuracy against training time. A point has its number in the list below."""
    metric = result["metric"]
    if not (groups := [own for own in result["groups"] if own["seconds"] is not None]):
        return
    figures = [
        {k: 100 * own["metrics"][metric][k] for k in ("low", "mean", "high")} for own in groups
    ]
    powers = [math.log10(max(own["seconds"], 0.1)) for own in groups]
    left, right = math.floor(min(powers)), math.floor(max(powers)) + 1
    least, most = min(each["low"] for each in figures), max(each["high"] for each in figures)
    rough = max(most - least, 0.05) / 6
    step = next(s for n in (1, 2, 5, 10) if (s := n * 10 ** math.floor(math.log10(rough))) >= rough)
    bottom, top, base = math.floor(least / step), math.floor(most / step) + 1, _HEIGHT - 20

    def x(power: float) -> float:
        return round(_MARGIN + (power - left) / (right - left) * (_WIDTH - 2 * _MARGIN), 1)

    def y(value: float) -> float:
        return round(10 + (top - value / step) / (top - bottom) * (_HEIGHT - _MARGIN), 1)

    def line(power: float, value: float, to_power: float, to_value: float) -> str:
        return f'<line x1="{x(power)}" y1="{y(value)}" x2="{x(to_power)}" y2="{y(to_value)}"/>'

    yield f"<h2>{metric.upper()} in percent, against training time</h2>"
    yield f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="A plot of the table">'
    for power in range(left, right + 1):
        yield line(power, bottom * step, power, top * step)
        yield f'<text x="{x(power)}" y="{base}" text-anchor="middle">{10**power:,g} s</text>'
    for value in (n * step for n in range(bottom, top + 1)):
        yield line(left, value, right, value)
        yield f'<text x="{_MARGIN - 8}" y="{y(value) + 4}" text-anchor="end">{value:g}</text>'
    for number, (own, at, figure) in enumerate(zip(groups, powers, figures, strict=True), 1):
        yield f'<g class="group"><title>{escape(label(own))}</title>'
        yield line(at, figure["low"], at, figure["high"])
        yield f'<circle cx="{x(at)}" cy="{y(figure["mean"])}" r="4"/>'
        yield f'<text x="{x(at) + 6}" y="{y(figure["mean"]) + 4}">{number}</text></g>'
    yield f"</svg><ol>{''.join(f'<li>{escape(label(own))}</li>' for own in groups)}</ol>"
