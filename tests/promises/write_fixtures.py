"""Write `format-N.tar.xz` from the synthetic shop: once, when format version N is released."""

import json
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

import recsys
from recsys.data.synthetic import shop
from recsys.models.registry import MODELS
from recsys.runs.layout import FORMAT_VERSION
from tests.support import tuning_here

TINY = {"model.dim": 4, "model.dropout": 0, "train.batch_size": 16, "train.precision": "fp32"}
TINY |= {"train.epochs": 2, "train.checkpoint_every": 2, "train.keep_checkpoints": 1}
MAIN = {"session": "gng-ode", "collaborative": "gode-cf"}
SEARCH = {"space": {"train.lr": [0.02, 0.01, 0.05]}, "search": "grid", "scheduler": "none"}


def write(folder):
    for task, model in MAIN.items():
        data, later = (folder / task / name for name in ("data", "later"))
        recsys.prepare(shop(24), data, task=task)
        recsys.prepare(shop(24, seed=1), later, task=task)
        run = recsys.train(model, data, out=folder / task / "run", settings=TINY)["run"]
        stopped = TINY | {"train.max_steps": 5}
        recsys.train(model, data, out=folder / task / "unfinished", settings=stopped)
        for name in ("result.json", "model.safetensors", "ranks-test.parquet"):
            (folder / task / "unfinished" / name).unlink()
        recsys.train(model, later, out=folder / task / "warm", settings=TINY, init_from=run)

    data = folder / "collaborative" / "data"
    with tuning_here():
        recsys.tune("gode-cf", data, out=folder / "search", settings=TINY, trials=2, **SEARCH)
    (file := folder / "experiment.yaml").write_text("runs: [mf, popular]")
    result = recsys.experiment(file, data, out=folder / "experiment", settings=TINY)
    (folder / "comparison.json").write_text(json.dumps(result))

    for entry in MODELS:
        for preset in (None, *entry.load().presets):
            small = TINY | {"train.max_steps": 3} if entry.load().has_loss() else {}
            sizes = entry.load().config_type.model_fields.keys() & {"hidden", "neighbours"}
            small |= {f"model.{key}": 4 for key in sizes}
            run = recsys.train(
                entry.name, folder / entry.task / "data", preset=preset, settings=small
            )
            name = "-".join(filter(None, (entry.task, entry.name, preset)))
            recsys.export(run["run"], export := folder / "exports" / name)
            for vectors in (
                export.glob("*-vectors.parquet") if entry.name not in MAIN.values() else ()
            ):
                vectors.unlink()  # for their size: recsys never reads them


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
