import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recsys
from recsys import InputError
from recsys.storage import files
from tests.support import NO_SPLITS, ROOT, log_of, slow, train

SESSIONS = [["coffee-03"], ["pets-00", "unknown", "pets-01", "pets-00"], ["toys-01", "audio-02"]]
TIMES = [None, [0, 5, 400, 410], [0, 9]]


def vectors(folder, kind="item"):
    table = pq.read_table(folder / f"{kind}-vectors.parquet")
    return table["id"].to_pylist(), np.stack(table["vector"].to_numpy())


@pytest.mark.parametrize("settings", [{}, {"model.repeat_head": False}], ids=str)
def test_the_manuals_numpy_rebuilds_the_top_20(dataset, settings, tmp_path, monkeypatch):
    recsys.export(train(dataset, tmp_path / "run", settings)["run"], tmp_path / "exports/tuesday")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "serving.md").read_text().replace("sku-17", "coffee-03")
    exec(re.search(r"```python\n(import numpy.*?)```", page, re.DOTALL)[1], manual := {})

    model = manual["model"]
    encoded = model.encode(SESSIONS, times=TIMES)
    assert encoded["unknown_items"] == [[], ["unknown"], []]
    for n, (session, times) in enumerate(zip(SESSIONS, TIMES, strict=True)):
        expected = model.recommend(session, times=times)
        items, scores = manual["top"](
            *(encoded[k][n] for k in ("queries", "p_new", "repeats", "votes"))
        )
        assert items == expected["items"]
        assert scores == pytest.approx(expected["scores"], abs=1e-4)


def test_users_vectors_rebuild_their_top_20(users_trained, tmp_path):
    recsys.export(users_trained["run"], tmp_path)
    model, (ids, items) = recsys.load(tmp_path), vectors(tmp_path)
    users, table = vectors(tmp_path, "user")
    known = pq.read_table(tmp_path / "users.parquet").to_pylist()[3]
    new = model.encode(SESSIONS)["queries"][1]

    for query, own, expected in (
        (table[3], [ids[n] for n in known["seen"]], model.recommend(user=users[3])),
        (new, SESSIONS[1], model.recommend(SESSIONS[1])),
    ):
        ranked = [ids[n] for n in np.argsort(-(items @ query)) if ids[n] not in own]
        assert ranked[:20] == expected["items"]


@pytest.mark.parametrize("run", ["trained", slow("users_trained")])
def test_an_export_answers_its_samples_alone_and_without_heavy_imports(run, request, cli, tmp_path):
    shutil.copytree(request.getfixturevalue(run)["run"], tmp_path / "run")
    result = cli("export", tmp_path / "run", "--out", out := tmp_path / "export", "--json").json
    shutil.rmtree(tmp_path / "run")
    pq.write_table(pa.table({"item": ["pets-01"]}), tmp_path / "ids.parquet")
    (tmp_path / "ids.txt").write_text("pets-01")
    program = """if True:
        import json, sys, recsys
        model = recsys.load("export")
        for line in open("export/samples.jsonl"):
            print(json.dumps(model.recommend(**json.loads(line)["request"])))
        model.encode([["pets-00"]]), model.recommend(["pets-00"], exclude="ids.parquet")
        model.recommend(["pets-00"], exclude="ids.txt")
        assert not {"ray", "duckdb", "dgl"} & sys.modules.keys()"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)

    samples = [json.loads(line) for line in (out / "samples.jsonl").read_text().splitlines()]
    answers = [json.loads(line)["items"] for line in printed.splitlines()]
    assert answers == [each["expected"]["items"] for each in samples] and len(answers) >= 10
    assert vectors(out)[1].shape == (result["items"], result["dim"])
    assert not {path.name for path in out.rglob("*")} & {"checkpoints", "history.jsonl"}


def test_an_export_is_whole_and_never_replaced(
    dataset, trained, users_trained, tmp_path, monkeypatch
):
    move, out = files.move, tmp_path / "export"

    def full_disk(source, target):
        if target.name == "samples.jsonl":
            raise OSError("No space left on device")
        move(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(files, "move", full_disk)
        recsys.export(trained["run"], out)
    with pytest.raises(InputError, match="is not a run"):
        recsys.load(out)
    assert recsys.export(trained["run"], out) == recsys.export(trained["run"], out)
    with pytest.raises(InputError, match="export of another model"):
        recsys.export(users_trained["run"], out)
    with pytest.raises(InputError, match="is not empty"):
        recsys.export(trained["run"], trained["run"])
    with pytest.raises(InputError, match="is an export"):
        train(dataset, out)
    assert train(dataset, tmp_path / "next", {"train.max_steps": 1}, init_from=out)["parent"]


def test_a_model_without_vectors_exports_but_doesnt_encode(dataset, tmp_path):
    run = recsys.train("recent", dataset.path, out=tmp_path / "run")["run"]

    assert recsys.export(run, tmp_path / "export")["dim"] is None
    with pytest.raises(InputError, match="has no vectors"):
        recsys.load(tmp_path / "export").encode(SESSIONS)


@pytest.mark.parametrize(
    ("sessions", "options", "message"),
    [
        ([], {}, "no sessions"),
        (["pets-00"], {}, "Session 0: Give the items as a list"),
        ([["pets-00"], []], {}, "Session 1: There are no items"),
        ([["pets-00"]], {"times": [[1], [2]]}, "for each of the 1 sessions"),
    ],
)
def test_encode_names_the_session_at_fault(trained, sessions, options, message):
    with pytest.raises(InputError, match=message):
        recsys.load(trained["run"]).encode(sessions, **options)


def test_the_same_weights_with_other_stock_are_another_model(tmp_path):
    def export(stock):
        catalogue = pa.table({"item": ["a", "b"], "stock": [1, stock]})
        options = {"catalogue": catalogue, "log_options": NO_SPLITS, "progress": False}
        run = recsys.train("popular", log_of("ab", "ba"), out=tmp_path / str(stock), **options)
        return recsys.export(run["run"], tmp_path / "export")

    assert export(1) == export(1)
    with pytest.raises(InputError, match="export of another model"):
        export(0)
