"""Write `format-N.tar.xz` from the synthetic shop: once, when format version N is released."""

import json
import os
import shutil
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import recsys
from recsys.data.dataset import Dataset
from recsys.data.synthetic import catalogue, events, orders, shop
from recsys.models.registry import MODELS
from recsys.runs.layout import FORMAT_VERSION
from tests.retraining.days import cut
from tests.support import begin, in_group, tuning_here

TINY = {"model.dim": 4, "model.dropout": 0, "train.batch_size": 16, "train.precision": "fp32"}
TINY |= {"train.epochs": 2, "train.checkpoint_every": 2, "train.keep_checkpoints": 1}
MAIN = {"session": "gng-ode", "collaborative": "gode-cf", "history": "gng-ode"}
SEARCH = {"space": {"train.lr": [0.02, 0.01, 0.05]}, "search": "grid", "scheduler": "none"}


NARROW = {"model.hidden": 4, "model.votes": 4}  # for GNG-ODE on histories
AUTO = TINY | NARROW | {"model.features": 4}
WHOLE_LOG = {"keep": "already_learned"}  # So a warm start's dataset is the one that it is given.
DAYS = cut(shop(60), 2, 1, 1)


def settings_of(task):
    return TINY | NARROW if task == "history" else TINY


def write(folder):
    for part in write_runs, write_searches, write_exports, write_sharded, write_shop:
        part(folder)


def write_runs(folder):
    """For each task, two datasets, and a finished, an unfinished and a warm-started run."""
    for task, model in MAIN.items():
        data, later = (folder / task / name for name in ("data", "later"))
        tiny = settings_of(task)
        logs = cut(orders(8) if task == "history" else shop(64), 1, 1)
        for log, dataset in zip(logs, (data, later), strict=True):
            recsys.prepare(log, dataset, task=task)
        run = recsys.train(model, data, out=folder / task / "run", settings=tiny)["run"]
        stopped = tiny | {"train.max_steps": 5}
        recsys.train(model, data, out=folder / task / "unfinished", settings=stopped)
        unfinish(folder / task / "unfinished")
        recsys.train(
            model,
            later,
            out=folder / task / "warm",
            settings=tiny,
            init_from=run,
            log_options=WHOLE_LOG,
        )


def unfinish(run):
    """Leave what a killed run leaves."""
    shutil.rmtree(run / "served", ignore_errors=True)
    for name in ("result.json", "model.safetensors", "ranks-test.parquet"):
        (run / name).unlink()


def write_searches(folder):
    data = folder / "collaborative" / "data"
    with tuning_here():
        recsys.tune("gode-cf", data, out=folder / "search", settings=TINY, trials=2, **SEARCH)
    (file := folder / "experiment.yaml").write_text("runs: [mf, popular]")
    result = recsys.experiment(file, data, out=folder / "experiment", settings=TINY)
    (folder / "comparison.json").write_text(json.dumps(result))


def write_exports(folder):
    for entry in MODELS:
        for preset in (None, *entry.load().presets):
            small = TINY | {"train.max_steps": 3} if entry.load().has_loss() else {}
            sizes = entry.load().config_type.model_fields.keys() & {"hidden", "neighbours"}
            small |= {f"model.{key}": 4 for key in sizes} | {"train.catch_up": False}
            run = recsys.train(
                entry.name, folder / entry.task / "data", preset=preset, settings=small
            )
            name = "-".join(filter(None, (entry.task, entry.name, preset)))
            recsys.export(run["run"], export := folder / "exports" / name)
            for vectors in (
                export.glob("*-vectors.parquet") if entry.name not in MAIN.values() else ()
            ):
                vectors.unlink()  # for their size: recsys never reads them


def write_sharded(folder):
    """The checkpoint of two workers that shard the item table."""
    settings = TINY | {"train.max_steps": 5, "train.shard_table": True}
    settings |= {"model.negatives": 2048, "train.warmup_steps": 50}  # the defaults
    work = begin(Dataset.open(folder / "session/data"), folder / "session/sharded", settings)
    in_group(partial(work, serves=True), workers=2)
    unfinish(folder / "session/sharded")


def write_shop(folder):
    """The folders of `train auto`, with a catalogue and kinds of events, and of `retrain`."""
    data = folder / "shop/data"
    recsys.prepare(events(40), data, task="history", catalogue=catalogue()[:200])
    recsys.train("auto", data, out=folder / "shop/auto", settings=AUTO)
    recsys.export(folder / "shop/auto", folder / "shop/export")

    first = recsys.train("gng-ode", DAYS[0], settings=TINY)
    recsys.export(first["run"], folder / "shop/daily/first")
    recsys.retrain(folder / "shop/daily", DAYS[1], force=True)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    root = Path(tempfile.gettempdir(), f"format-{FORMAT_VERSION}")
    os.environ["RECSYS_RUNS"] = str(runs := root.with_name(f"{root.name}-runs"))
    with tarfile.open(Path(__file__).with_name(f"{root.name}.tar.xz"), "x:xz") as archive:
        write(root)
        archive.add(root, root.name, filter=anonymous)
    shutil.rmtree(root)
    shutil.rmtree(runs)
