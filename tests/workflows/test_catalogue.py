"""A catalogue in a dataset, in the metrics, and from one run to the next."""

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import recsys
from recsys.core.errors import InputError
from recsys.data.dataset import Dataset
from recsys.data.synthetic import catalogue, events
from recsys.runs.run import Run
from recsys.storage import files
from tests.support import NO_SPLITS, assert_same_run, event_log, prepared, slow, tuning_here

TASKS = ("session", "history", "collaborative")
LOG = event_log(ann="view:a view:b view:rare", bob="view:b view:a view:bare", cy="view:bare view:a")


def products(*ids, sold_out="gone"):
    return pa.table(
        {
            "item": ids,
            "title": [f"Green tea {'from Japan' * (n % 2)} {id_}" for n, id_ in enumerate(ids)],
            "in_stock": [id_ != sold_out for id_ in ids],
        }
    )


SHELF = products("a", "b", "rare", "new", "gone")


@pytest.mark.parametrize("task", TASKS)
def test_items_in_stock_join_without_a_click_unless_a_filter_removed_them(tmp_path, task):
    options = {"task": task, "min_item_count": 2, **NO_SPLITS}
    facts = recsys.prepare(LOG, tmp_path, catalogue=SHELF, **options)["catalogue"]
    dataset = Dataset.open(tmp_path)
    counts = dict(zip(dataset.vocabulary.ids.to_pylist(), dataset.item_counts(), strict=True))
    assert counts == {"a": 3, "b": 2, "bare": 2, "new": 0}
    keys = ("rows", "out_of_stock", "log_items", "described", "joined")
    assert [facts[key] for key in keys] == [5, 1, 4, 3, 1]
    assert dataset.catalogue.ids.ids == SHELF["item"].combine_chunks()


def test_no_item_joins_under_top_items(tmp_path):
    dataset = prepared(tmp_path, LOG, catalogue=SHELF, top_items=9, **NO_SPLITS)
    assert "new" not in dataset.vocabulary


def test_the_summary_says_how_the_catalogue_and_the_events_were_understood(cli, tmp_path):
    pyarrow.csv.write_csv(event_log(ann="view:a [b]:b hide:a buy:b"), log := tmp_path / "log.csv")
    pyarrow.csv.write_csv(SHELF, shelf := tmp_path / "shelf.csv")
    options = ("--valid-fraction=0", "--test-fraction=0", "--target-events=buy")
    text = cli("prepare", log, "--catalogue", shelf, "--out", tmp_path / "data", *options).out
    for part in (
        "It has 2 of the log's 2 items. Items that the model knows from the catalogue alone: 2",
        "title (text)",
        "tells apart: '[b]', 'buy', 'view'",
        "Only these are predicted: 'buy'",
        "visitor's lists: 'hide'",
    ):
        assert part in text


def test_a_catalogue_that_cannot_apply_is_refused(tmp_path, dataset):
    with pytest.raises(InputError, match="none of the log's items"):
        recsys.prepare(LOG, tmp_path, catalogue=products("x", "y"), **NO_SPLITS)
    with pytest.raises(InputError, match="--catalogue is for a log"):
        recsys.train("popular", dataset.path, catalogue=SHELF)
    with pytest.raises(InputError, match=r"model\.features needs a catalogue"):
        recsys.train("gng-ode", dataset.path, settings={"model.features": 8})


def test_a_changed_catalogue_is_other_data(tmp_path):
    def train(shelf):
        pq.write_table(shelf, path := tmp_path / "shelf.parquet")
        options = {"log_options": NO_SPLITS, "out": tmp_path / "run", "progress": False}
        return recsys.train("popular", LOG, catalogue=path, **options)

    assert train(SHELF) == train(SHELF)
    with pytest.raises(InputError, match="holds another run: its data"):
        train(SHELF.set_column(1, "title", pa.array(["Black tea"] * 4 + ["White tea"])))


@pytest.mark.parametrize("task", TASKS)
def test_cold_metrics_are_of_the_targets_without_a_click_in_training(tmp_path, task):
    later = event_log(100, ann="view:bare view:new view:gone", bob="view:rare view:new")
    options = {"log_options": {"task": task, "valid_fraction": 0}, "progress": False}
    metrics = recsys.train("popular", LOG, test=later, catalogue=SHELF, out=tmp_path, **options)[
        "test"
    ]
    ranks = pq.read_table(tmp_path / "ranks-test.parquet")
    assert metrics["cold_share"] == 3 / len(ranks)
    # "new" is in the vocabulary and "gone" isn't. A collaborative list has both of Ann's targets.
    share = 3 / 4 if task == "collaborative" else 2 / 3
    assert metrics["cold/hr@10" if task == "session" else "cold/recall@10"] == pytest.approx(share)
    again = recsys.evaluate(tmp_path, event_log(200, cy="view:b view:new"))["metrics"]
    assert again["cold_share"] == (1 if task == "session" else 0.5)


@pytest.mark.parametrize(
    ("model", "task"),
    [("gng-ode", "session"), slow("gng-ode", "history"), slow("gode-cf", "collaborative")],
)
def test_a_daily_chain_goes_on_when_a_catalogue_is_added_updated_and_left_out(
    tmp_path, model, task
):
    log, shelf, runs = events(240), catalogue(), []
    stock = pa.table({"item_id": ["coffee-01"], "in_stock": [False]})
    for day, given in enumerate([None, shelf, stock, None]):
        rows = log.slice(0, len(log) * (day + 1) // 4)
        recsys.train(
            model,
            rows if day else rows.drop_columns("event"),
            catalogue=given,
            log_options={"task": task},
            settings={"model.dim": 16, "train.max_steps": 2, "train.catch_up": day == 1},
            init_from=runs[-1].path if runs else None,
            out=tmp_path / str(day),
            progress=False,
        )
        runs.append(Run.open(tmp_path / str(day)).served())
    reads = task != "history"  # That model's layers would have other shapes.
    assert [run.settings.model.features for run in runs] == [0] + [128 * reads] * 3
    assert any("model.features is off" in text for text in runs[1].result()["warnings"]) != reads
    if task != "collaborative":
        assert [run.settings.model.actions for run in runs] == [False] + [reads] * 3
    last = runs[-1].stored
    assert len(last.catalogue) == len(shelf) and "coffee-40" in last.vocabularies.items
    assert not last.catalogue.in_stock[last.catalogue.ids.number("coffee-01")]
    assert last.catalogue.titles(["coffee-01"]) == runs[1].stored.catalogue.titles(["coffee-01"])
    assert "cold_share" in runs[-1].result()["test"]


@pytest.mark.parametrize(
    ("model", "task"),
    [("gng-ode", "session"), ("gng-ode", "history"), slow("gode-cf", "collaborative")],
)
def test_a_run_with_a_catalogue_and_actions_resumes_bit_for_bit(tmp_path, model, task):
    data = prepared(tmp_path / "data", events(60), catalogue=catalogue(), task=task, **NO_SPLITS)
    settings = {"model.dim": 16, "model.features": 8, "train.batch_size": 8, "train.epochs": 3}
    for out, steps in (("whole", 3), ("parts", 1), ("parts", 3)):
        settings["train.max_steps"] = steps
        recsys.train(model, data.path, out=tmp_path / out, settings=settings, progress=False)

    assert task == "collaborative" or Run.open(tmp_path / "parts").settings.model.actions
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


def test_a_day_with_nothing_to_learn_keeps_the_parents_numbers_and_takes_the_catalogue(tmp_path):
    options = {"log_options": {"min_item_count": 2, **NO_SPLITS}, "progress": False}
    options["settings"] = {"model.dim": 16, "train.max_steps": 1}
    recsys.train("gng-ode", LOG, out=tmp_path / "0", **options)
    quiet = event_log(100, ann="view:bare view:odd")
    recsys.train(
        "gng-ode",
        quiet,
        catalogue=products("bare", "new"),
        init_from=tmp_path / "0",
        out=tmp_path / "1",
        **options,
    )
    parent, child = (Run.open(tmp_path / name) for name in "01")
    assert child.result()["steps"] == 0 and len(child.stored.catalogue) == 2
    assert child.stored.vocabularies.items.ids == parent.stored.vocabularies.items.ids


@pytest.mark.parametrize("task", TASKS)
def test_new_rows_join_on_days_with_nothing_to_learn(tmp_path, task):
    model = "lightgcn" if task == "collaborative" else "gng-ode"
    options = {"log_options": {"task": task, **NO_SPLITS}, "progress": False}
    options["settings"] = {"model.dim": 16, "model.features": 4, "train.max_steps": 1}
    for day, shelf in enumerate([SHELF, products("a", "late"), products("a", "later")]):
        parent = tmp_path / str(day - 1) if day else None
        out = tmp_path / str(day)
        result = recsys.train(model, LOG, catalogue=shelf, init_from=parent, out=out, **options)
    recsys.export(out, tmp_path / "export")

    assert result["steps"] == 0
    offered = recsys.load(tmp_path / "export").recommend(["a"], exclude_seen=True)["items"]
    assert set(offered) == {"b", "bare", "rare", "new", "late", "later"}


@pytest.mark.slow
def test_a_catalogue_and_barring_events_travel_through_an_object_store(s3, tmp_path):
    pq.write_table(SHELF, tmp_path / "shelf.parquet")
    files.copy(tmp_path / "shelf.parquet", files.storage_path(s3("shelf.parquet")))
    log = pa.concat_tables([LOG, event_log(9, cy="hide:b")])
    recsys.prepare(log, s3("data"), catalogue=s3("shelf.parquet"), task="history", **NO_SPLITS)
    recsys.train("popular", s3("data"), out=s3("run"), progress=False)
    result = recsys.load(s3("run")).recommend(user="cy", k=9)
    assert set(result["items"]) == {"a", "bare", "rare", "new"}


@pytest.mark.slow
def test_a_search_and_a_comparison_work_with_a_catalogue_and_events(tmp_path):
    data = {"catalogue": catalogue(), "log_options": {"target_events": "buy"}, "progress": False}
    settings, space = {"model.dim": 16, "train.max_steps": 2}, {"model.features": [0, 128]}
    with tuning_here():
        found = recsys.tune(
            "gng-ode",
            events(200),
            out=tmp_path / "search",
            space=space,
            settings=settings,
            search="grid",
            **data,
        )
    free = recsys.train("recent", events(200), out=tmp_path / "recent", **data)
    compared = recsys.compare([found["best"]["run"], free["run"]])
    assert compared["examples"] == free["test_counts"]["examples"]
    assert compared["shares"]["popularity"]["untrained"] == pytest.approx(
        free["test"]["cold_share"]
    )
