"""What one bot costs, beside as many ordinary rows, and what it does to the metrics.

    python benchmarks/bots.py [--keep] [CASE]...

Each log is synthetic: 20,000 ordinary rows, and a bot that walks through 50,000 items. The ordinary
rows to compare with are the bot's own, dealt to sessions or users of five. With `--keep`, the bot
stays in the data. A case may also be written like `item-knn,user,15000,1700000000`.
"""

import json
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import Measured, measure

CASES = {  # the model, the owner, the bot's rows and its first time
    "user-15000": "gode-cf,user,15000,1700000000",
    "user-50000": "gode-cf,user,50000,1700000000",
    "test-session": "gng-ode,session,200000,1720000000",
    "train-session": "gng-ode,session,200000,1700000000",
}


def train(model: str, owner: str, added: list[str], start: int, *options: str) -> Measured:
    """`added` has the owner of each row beyond the ordinary ones."""
    draw = random.Random(0).paretovariate
    rows = []
    for n in range(20_000):  # Users take turns, so that those of the test split are known.
        person = n // 5 if owner == "session" else n % 4000
        rows.append(f"u{person},{int(draw(0.3)) % 5000},{1710000000 + 3 * n}")
    rows += [f"{name},{n % 50_000},{start + n}" for n, name in enumerate(added)]
    with TemporaryDirectory() as scratch:
        log, data, run = (Path(scratch, name) for name in ("log.csv", "data", "run"))
        log.write_text("\n".join([f"{owner}_id,item_id,timestamp", *rows, ""]))
        task = "session" if owner == "session" else "collaborative"
        prepared = measure("prepare", log, "--task", task, "--out", data, *options)
        trained = measure("train", model, "--data", data, "--out", run)
    peak = max(prepared.peak_rss_mb, trained.peak_rss_mb)
    return Measured(prepared.seconds + trained.seconds, peak, trained.result["test"])


def compare(case: str, keeps: bool) -> dict[str, object]:
    model, owner, *numbers = CASES.get(case, case).split(",")
    rows, start = map(int, numbers)
    bot = train(model, owner, ["bot"] * rows, start, *(("--keep", "bot") if keeps else ()))
    ordinary = train(model, owner, [f"b{n // 5}" for n in range(rows)], start)
    figures: dict[str, object] = {
        "seconds": [round(bot.seconds, 1), round(ordinary.seconds, 1)],
        "peak_rss_mb": [bot.peak_rss_mb, ordinary.peak_rss_mb],
        "time_ratio": round(bot.seconds / ordinary.seconds, 2),
        "memory_ratio": round(bot.peak_rss_mb / ordinary.peak_rss_mb, 2),
    }
    if not keeps:
        clean = train(model, owner, [], start).result
        changes = (abs(bot.result[name] / value - 1) for name, value in clean.items() if value)
        figures["ndcg@20"] = [bot.result["ndcg@20"], clean["ndcg@20"]]
        figures["largest_metric_change"] = max(changes)
    return figures


if __name__ == "__main__":
    for case in [each for each in sys.argv[1:] if each != "--keep"] or CASES:
        print(json.dumps({"case": case, **compare(case, "--keep" in sys.argv)}), flush=True)
