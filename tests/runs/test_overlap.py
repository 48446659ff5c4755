"""What counts as new, to a warm start and to `evaluate`, in logs as a shop exports them."""

import pyarrow as pa
import pytest

import recsys
from recsys.data.warm_start import latest_clicks
from recsys.runs import warm_start
from recsys.runs.dataset_lookup import dataset_of
from recsys.runs.model_loading import load_model
from recsys.runs.run import Run
from recsys.workflows.training_data import find_dataset
from tests.support import NO_SPLITS, SMALL, prepared, users_in

START, HOUR, DAY = 1_709_251_200, 3600, 86_400


def visit(name, items, at):
    return [(name, item, START + at + 10 * n) for n, item in enumerate(items)]


def day(number, items="abcdef"):
    """Twenty visits of three clicks, half an hour apart."""
    return [
        row
        for n in range(20)
        for row in visit(f"{number}-{n}", (2 * items)[n % 6 :][:3], number * DAY + n * HOUR // 2)
    ]


def log(rows, owner="session"):
    return pa.table(list(zip(*rows, strict=True)), names=[owner, "item", "time"])


def train(model, data, out, **options):
    settings = {} if model == "recent" else SMALL | {"train.max_steps": 1}
    return recsys.train(model, data, out=out, settings=settings, progress=False, **options)


def next_dataset(run, data, **options):
    parent = Run.open(run).served()
    learned = warm_start.learned_by(parent)
    return find_dataset(data, NO_SPLITS | options, [parent.settings.task], learned=learned)


def examples(dataset):
    return dataset.manifest.splits["train"].examples


@pytest.fixture(scope="module")
def monday(tmp_path_factory):
    """A run whose log has a visit from a clock that is a year ahead, and that log."""
    rows = day(0) + visit("wrong clock", "ab", 365 * DAY)
    train("recent", log(rows), out := tmp_path_factory.mktemp("monday"))
    return out, rows


def test_a_cumulative_log_is_scored_on_what_is_new(monday, tmp_path):
    run, rows = monday
    alone, both = (recsys.evaluate(run, log(each)) for each in (day(1), rows + day(1)))
    assert (alone["already_learned"], alone["warnings"]) == (0, [])
    assert (both["examples"], both["already_learned"]) == (40, 41)
    assert both["metrics"] == alone["metrics"]

    train("recent", log(day(0) + day(1)), tmp_path)
    assert recsys.compare([run, tmp_path], log(rows + day(1) + day(2)))["examples"] == 40


def test_a_wrong_clock_and_late_rows_lose_nothing(monday):
    run, rows = monday
    new = day(1) + visit("late", "abc", HOUR + 5) + visit("0-3", "f", 2 * HOUR)
    assert examples(next_dataset(run, log(new))) == 42
    cumulative = next_dataset(run, log(rows + new))
    assert examples(cumulative) == 43  # The click that joins an old session has its prefix here.
    assert cumulative.manifest.dropped["already_learned"] == len(rows) - 3
    assert not next_dataset(run, log(rows)).has("train")


def test_clicks_that_a_run_no_longer_remembers_are_not_learned_again(tmp_path, monkeypatch):
    for module in (latest_clicks, warm_start):
        monkeypatch.setattr(module, "REMEMBERED", 10)
    train("recent", log(day(0)), tmp_path)

    assert examples(next_dataset(tmp_path, log(day(0) + day(1)))) == 40
    assert recsys.evaluate(tmp_path, log(day(0) + day(1)))["examples"] == 40


def test_a_wrong_clock_does_not_move_the_last_day(tmp_path):
    rows = day(0) + day(1) + visit("wrong clock", "ab", 9 * DAY)
    dataset = prepared(tmp_path, log(rows), test_last="12h")

    assert dataset.manifest.splits["test"].sequences == 21


def test_users_late_rows_are_learned_and_a_test_log_never_is(tmp_path):
    rows = day(0) + visit("wrong clock", "a", 30 * DAY)
    test = log(visit("0-0", "f", 11 * HOUR), "user")
    train("gode-cf", log(rows, "user"), tmp_path / "0", test=test)
    new = log(rows + day(1) + visit("0-1", "a", 2 * HOUR), "user")
    assert examples(next_dataset(tmp_path / "0", new)) == 61

    result = train("gode-cf", new, tmp_path / "1", init_from=tmp_path / "0")
    assert any("too few users" in text for text in result["warnings"])
    child = Run.open(tmp_path / "1")
    graph = users_in(child.extend(dataset_of(child)), "train")
    assert (graph["0-0"], graph["0-1"]) == ([*"abc"], [*"bcda"])
    assert sorted(recsys.load(tmp_path / "1").recommend(user="0-0")["items"]) == [*"de"]


def test_a_dataset_that_a_gap_has_cut_gives_what_its_log_does(monday, tmp_path):
    visits = [("ab", 0), ("c", DAY), ("cd", DAY + HOUR), ("ef", DAY + 2 * HOUR)]
    rows = log([row for items, at in visits for row in visit("ann", items, at - HOUR)], "user")
    whole = prepared(tmp_path, rows, **NO_SPLITS)
    learned = warm_start.learned_by(Run.open(monday[0]).served())
    of_dataset = find_dataset(whole.path, {}, ["session"], learned=learned)

    assert examples(of_dataset) == 2
    assert of_dataset.manifest.content_hash == next_dataset(monday[0], rows).manifest.content_hash


def test_counts_add_up_over_a_daily_chain(tmp_path):
    days = [day(0), day(1, "abcxyz"), day(2, "abcxyz")]
    days = [rows + visit(f"s{n}", ["a", "b", "slow"], n * DAY + 5) for n, rows in enumerate(days)]
    options, parent = {"log_options": NO_SPLITS | {"min_item_count": 3}}, None
    for n, rows in enumerate(days):
        parent = train("gce-gnn", log(rows), tmp_path / str(n), init_from=parent, **options)["run"]
    train("gce-gnn", log([row for rows in days for row in rows]), tmp_path / "all", **options)

    def counts(folder):
        run = Run.open(folder)
        model, known = load_model(run)
        ids, (neighbours, weights) = known.items.ids.to_pylist(), model._stored()
        pairs = {
            (ids[row], ids[neighbours[row, place]]): weights[row, place]
            for row, place in zip(*weights.nonzero(), strict=True)
        }
        graph = {pair: count for pair, count in pairs.items() if "slow" not in pair}
        return dict(zip(ids, run.stored.item_counts().tolist(), strict=True)), graph

    assert counts(tmp_path / "2") == counts(tmp_path / "all")
    assert counts(tmp_path / "2")[0]["slow"] == 3
