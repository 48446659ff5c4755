"""Draw a comparison's trained models, as accuracy against training time.

recsys compare EXPERIMENT --json | python benchmarks/plot.py TITLE > plot.svg
"""

import json
import sys
from html import escape

from recsys.comparison.page import plot, points_of

STYLE = "line { stroke: #ddd } .group line { stroke: #9cc0ea } circle { fill: #2b7bd6 }"


def main(title: str) -> None:
    result = json.load(sys.stdin)
    points = points_of(result)
    leaders = [p._replace(mark=p.name) for p in points if p.mean >= 0.93 * points[0].mean]
    print('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 430" font-family="sans-serif">')
    print(f'<style>{STYLE}</style><rect width="900" height="430" fill="white"/>')
    print(f'<text x="50" y="20">{escape(title)}</text>')
    print('<svg y="30" height="400" font-size="12">', *plot(leaders), "</svg></svg>", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
