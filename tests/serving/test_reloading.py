"""Which model and which catalogue are live after their files have changed."""

import gc
import json
import logging
import shutil
import weakref
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import recsys
from recsys import InputError
from recsys.core.errors import StoreError
from recsys.data import synthetic
from recsys.serving import metrics
from recsys.serving.reloader import Reloader
from recsys.storage import remote
from tests.proxy import Proxy
from tests.serving.support import small_run
from tests.support import slow

ROWS = synthetic.catalogue().drop_columns("tags")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Three exports, of which `c` is the oldest and `a` the newest. `b` has no catalogue."""
    folder = tmp_path_factory.mktemp("exported")
    for name in "cba":
        run = small_run(folder / f"run-{name}", model="popular", catalogue=name != "b")
        recsys.export(run, folder / name)
    return folder


@pytest.fixture
def publish(exported, tmp_path):
    return lambda name: shutil.copytree(exported / name, tmp_path / "exports" / name)


@pytest.fixture
def follow(tmp_path):
    def start(place=tmp_path / "exports", catalogue=None):
        (tmp_path / "scratch").mkdir(exist_ok=True)
        reloader = Reloader(str(place), catalogue and str(catalogue), tmp_path / "scratch")
        reloader.poll_model()
        return reloader

    return start


def name_after_poll(reloader):
    reloader.poll_model()
    return reloader.live.description["name"]


def refusals(kind):
    labels = {"kind": kind, "result": "refused"}
    return metrics.REGISTRY.get_sample_value("recsys_serve_reloads_total", labels)


def offered(reloader):
    return set(reloader.live.recommender.recommend(["coffee-03"], k=1000)["items"])


def with_stock(sold_out, rows=ROWS):
    stock = [0 if id_ in sold_out else 5 for id_ in rows["item_id"].to_pylist()]
    return rows.drop_columns("stock").append_column("stock", pa.array(stock))


def write(path, rows):
    (pq.write_table if path.suffix == ".parquet" else pyarrow.csv.write_csv)(rows, path)
    return path


def settle(reloader):
    return [reloader.poll_catalogue() for _ in range(3)]


def cut(path, keep=0.5):
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * keep)])


def change_samples(path):
    samples = [json.loads(line) for line in path.read_text().splitlines()]
    samples[-1]["expected"]["scores"][0] += 1
    path.write_text("".join(json.dumps(each) + "\n" for each in samples))


def test_loading_a_folder_of_exports_gives_the_newest(publish, tmp_path):
    for name, has_catalogue in ("c", True), ("b", False):
        publish(name)
        assert bool(recsys.load(tmp_path / "exports").describe()["catalogue"]) == has_catalogue


def test_the_newest_export_is_live_and_deleting_it_rolls_back(publish, follow, tmp_path):
    reloader = follow()
    assert reloader.live is None
    publish("c")
    assert name_after_poll(reloader) == "c"
    old, newest = weakref.ref(reloader.live.recommender), publish("a")
    (newest / "config.json").rename(tmp_path / "config.json")
    assert name_after_poll(reloader) == "c"
    (tmp_path / "config.json").rename(newest / "config.json")
    publish("b")
    assert name_after_poll(reloader) == "a"
    assert not reloader.poll_model()
    gc.collect()
    assert old() is None
    assert len(list((tmp_path / "scratch").iterdir())) == 1
    shutil.rmtree(newest)
    assert name_after_poll(reloader) == "b"


@pytest.mark.parametrize(
    ("file", "harm"),
    [
        ("model.safetensors", cut),
        ("items.parquet", cut),
        ("config.json", cut),
        ("export.json", cut),
        ("samples.jsonl", Path.unlink),
        ("samples.jsonl", change_samples),
    ],
)
def test_a_damaged_export_is_tried_once_until_it_changes(publish, follow, exported, file, harm):
    publish("c")
    reloader, before = follow(), refusals("model")
    harm(damaged := publish("a") / file)
    assert [name_after_poll(reloader) for _ in range(3)] == ["c"] * 3
    assert refusals("model") == before + 1
    assert follow().live.description["name"] == "c"
    shutil.copy(exported / "a" / file, damaged)
    assert name_after_poll(reloader) == "a"


def test_damage_to_the_live_export_changes_nothing(publish, follow, caplog):
    publish("c")
    newest = publish("a")
    reloader = follow()
    cut(newest / "model.safetensors")
    assert [name_after_poll(reloader) for _ in range(2)] == ["a", "a"]
    assert f"{newest}. model.safetensors is damaged" in caplog.text
    with pytest.raises(InputError, match="no model that can be served"):
        follow(newest)


def test_damage_to_the_live_exports_date_neither_rolls_back_nor_blocks(exported, publish, follow):
    publish("c")
    newest = publish("a")
    reloader = follow()
    cut(newest / "export.json")
    assert name_after_poll(reloader) == "a"
    recsys.export(exported / "run-b", newest.parent / "later")
    assert name_after_poll(reloader) == "later"


def test_a_run_among_the_exports_is_named_once(exported, publish, follow, caplog):
    publish("c")
    reloader, run = follow(), publish("run-a")
    assert [name_after_poll(reloader) for _ in range(2)] == ["c", "c"]
    assert caplog.text.count("Skipped") == caplog.text.count(f"{run}, which is a run") == 1


def test_a_run_is_followed_while_it_trains_and_when_it_is_retrained(
    trained, exported, follow, tmp_path
):
    run = shutil.copytree(trained["run"], tmp_path / "run")
    (run / "result.json").rename(tmp_path / "result.json")
    (run / "checkpoints").rename(tmp_path / "checkpoints")
    reloader = follow(run, write(tmp_path / "stock.parquet", ROWS))
    assert reloader.live is None
    (tmp_path / "checkpoints").rename(run / "checkpoints")
    reloader.poll_model()
    assert "hasn't finished" in reloader.live.recommender.recommend(["coffee-03"])["warnings"][0]
    (tmp_path / "result.json").rename(run / "result.json")
    reloader.poll_model()
    scores = reloader.live.recommender.recommend(["coffee-03"])["scores"]
    expected = recsys.load(run, catalogue=ROWS).recommend(["coffee-03"])["scores"]
    assert scores == expected

    (run / "result.json").unlink()
    assert not reloader.poll_model()
    shutil.rmtree(run)
    write(tmp_path / "stock.parquet", with_stock({"coffee-01"}))
    assert any(settle(reloader))
    assert "coffee-01" not in offered(reloader)
    shutil.copytree(exported / "run-a", run)
    reloader.poll_model()
    assert reloader.live.description["model"] == "popular"


@pytest.mark.parametrize("name", ["stock.parquet", slow("stock.csv")])
def test_a_catalogue_is_followed_and_a_new_model_gets_it(publish, follow, tmp_path, name):
    publish("c")
    reloader = follow(catalogue=(file := write(tmp_path / name, with_stock({"coffee-01"}))))
    assert offered(reloader) & {"coffee-01", "coffee-02"} == {"coffee-02"}
    assert not any(settle(reloader))
    write(file, with_stock({"coffee-02"}))
    assert settle(reloader) == [False, True, False]
    assert offered(reloader) & {"coffee-01", "coffee-02"} == {"coffee-01"}

    write(file, with_stock({}, ROWS.filter(ROWS["item_id"].to_numpy() != "coffee-02")))
    settle(reloader)
    assert reloader.live.catalogue.listed == len(ROWS) - 1
    assert "coffee-02" not in offered(reloader)  # Losing its row doesn't bring it back.
    cut(file)
    publish("b")
    assert name_after_poll(reloader) == "b"
    assert offered(reloader) & {"coffee-01", "coffee-02"} == {"coffee-01"}
    write(file, with_stock({}))
    settle(reloader)
    assert "coffee-02" in offered(reloader)


def test_a_later_file_without_the_column_leaves_an_item_discontinued(publish, follow, tmp_path):
    publish("c")
    rows = with_stock(set(), ROWS.select(["item_id", "stock"]))
    flags = pa.array([id_ == "coffee-02" for id_ in rows["item_id"].to_pylist()])
    file = write(tmp_path / "stock.parquet", rows.append_column("discontinued", flags))
    reloader = follow(catalogue=file)

    write(file, with_stock({"coffee-01"}, rows))
    settle(reloader)

    assert offered(reloader).isdisjoint({"coffee-01", "coffee-02"})


def test_answers_keep_a_catalogues_warning_when_a_sold_out_item_loses_its_row(
    publish, follow, tmp_path
):
    publish("c")
    rows = with_stock({"coffee-02"}, ROWS.select(["item_id", "stock"]))
    reloader = follow(catalogue=(file := write(tmp_path / "stock.parquet", rows)))
    ids = [id_.replace("coffee-02", "new-product") for id_ in rows["item_id"].to_pylist()]
    write(file, pa.table({"item_id": ids, "stock": [5] * len(ids)}))
    settle(reloader)

    assert "coffee-02" not in offered(reloader)
    assert len(warnings := reloader.live.recommender.recommend(["coffee-03"])["warnings"]) == 1
    assert "can't offer 31" in warnings[0]


def test_the_log_compares_a_catalogue_with_the_one_before(publish, follow, tmp_path, caplog):
    publish("c")
    file = write(tmp_path / "stock.parquet", with_stock(ROWS["item_id"].to_pylist()[30:]))
    follow(catalogue=file)
    assert "A running server would have refused it" in caplog.text

    caplog.clear()
    reloader = follow(catalogue=write(file, with_stock({"coffee-01", "coffee-02"})))
    assert "refused" not in caplog.text and "no row" not in caplog.text
    fewer = ROWS.filter(ROWS["item_id"].to_numpy() != "coffee-04")
    write(file, with_stock({"coffee-02", "coffee-05", "coffee-06"}, fewer))
    with caplog.at_level(logging.INFO, "recsys"):
        settle(reloader)
    assert "Sold out: 3, 2 of them newly. Back in stock: 1." in caplog.text
    assert "no row for 1 of the items" in caplog.text


def test_a_catalogue_that_looks_like_an_accident_is_refused(publish, follow, tmp_path):
    publish("c")
    reloader = follow(catalogue=(file := write(tmp_path / "stock.csv", with_stock({}))))
    live, same = reloader.live, file.read_bytes().splitlines(keepends=True)
    changed = write(file, with_stock({"coffee-01"})).read_bytes().splitlines(keepends=True)
    mostly_out = write(file, with_stock(ROWS["item_id"].to_pylist()[30:])).read_bytes()
    for lines in (
        same[:-1],
        changed[: len(changed) * 3 // 4],
        [*changed[:-3], changed[-3][:-2]],
        changed[:1],
        [],
        [mostly_out],
    ):
        before = refusals("catalogue")
        file.write_bytes(b"".join(lines))
        settle(reloader)
        assert (reloader.live, refusals("catalogue")) == (live, before + 1)

    for written in range(-3, 0):  # While it grows, it isn't read.
        file.write_bytes(b"".join(changed[:written]))
        assert not reloader.poll_catalogue()
    file.write_bytes(b"".join(changed))
    settle(reloader)
    assert "coffee-01" not in offered(reloader)

    before = refusals("catalogue")
    file.write_bytes(b"".join(changed).rstrip())  # as some editors save it
    assert any(settle(reloader)) and refusals("catalogue") == before


def test_a_bad_catalogue_is_an_error_at_the_start(publish, follow, tmp_path):
    publish("c")
    cut(file := write(tmp_path / "stock.parquet", ROWS))
    with pytest.raises(InputError, match=f"Can't read {file}"):
        follow(catalogue=file)


def test_an_outage_of_the_store_is_not_held_against_an_export(
    exported, follow, minio, s3, tmp_path, monkeypatch
):
    monkeypatch.setattr(remote, "OUTAGE_SECONDS", 0)
    stock = remote.Remote.at(s3("stock.parquet"))
    stock.store.upload(write(tmp_path / "stock.parquet", ROWS), stock.key)
    with Proxy(minio) as proxy:
        reloader = follow(proxy.before(s3("exports")), s3("stock.parquet"))
        assert reloader.live is None
        recsys.export(exported / "run-c", s3("exports/c"))
        assert name_after_poll(reloader) == "c"
        recsys.export(exported / "run-a", s3("exports/a"))
        proxy.lets_pass = lambda _, target: "safetensors" not in target
        with pytest.raises(StoreError):
            reloader.poll_model()

        stock.store.upload(write(tmp_path / "stock.parquet", with_stock({"coffee-01"})), stock.key)
        settle(reloader)
        assert "coffee-01" not in offered(reloader)
        proxy.lets_pass = lambda *_: True
        assert name_after_poll(reloader) == "a"
