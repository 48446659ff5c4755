"""`retrain` on synthetic days: what it publishes, what it refuses, and what it leaves behind."""

import json
import shutil
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import recsys
from recsys import InputError
from recsys.data.synthetic import catalogue, orders, shop
from recsys.retraining.new_rows import DayLog
from recsys.runs.run import Run
from recsys.runs.writer import claim
from recsys.storage import files
from tests.retraining.days import Shop, cut, exchanged, shuffled
from tests.support import SMALL, at_step, log_of, slow

DAYS = cut(shop(1500), 2, 1, 1, 1, 1, 1)
ODD_COLUMNS = ["who", "trip", "thing", "moment"]
ODD_OPTIONS = {"session_col": "trip", "item_col": "thing", "time_col": "moment"}


@pytest.fixture(autouse=True)
def own_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("RECSYS_RUNS", str(tmp_path / "runs"))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"), "gng-ode", DAYS[0], settings=SMALL)


@pytest.fixture
def live(original, tmp_path):
    """A shop of its own, with a first export that has learned `DAYS[0]`."""
    own = Shop.__new__(Shop)
    own.first, own.exports = original.first, shutil.copytree(original.exports, tmp_path / "exports")
    return own


def clicks_of(export):
    return set(pq.read_table(Path(export) / "clicks.parquet")["time"].to_pylist())


def times_of(day):
    return set(day["timestamp"].cast(pa.int64()).to_pylist())


def test_a_day_is_published_once_though_the_job_is_killed(live, monkeypatch):
    def kill(*_):
        raise KeyboardInterrupt

    def copy(source, target, copy=files.copy):
        if target.name == "config.json" and target.parent.parent == live.exports:
            kill()
        copy(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, 2, kill)
        live.retrain(DAYS[1])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "copy", copy)
        live.retrain(DAYS[1])
    assert live.names == ["first"]

    result = live.retrain(DAYS[1])
    assert result["outcome"] == "published" and len(result["removed"]) == 1
    assert result["check"]["usual"]["hr@20"] == pytest.approx(live.first["test"]["hr@20"])
    scored = Run.open(Path(result["run"])).result()
    assert result["comparison"]["new"] == pytest.approx(scored["test"]["ndcg@20"])
    assert Run.open(Path(result["export"])).settings.model.dim == SMALL["model.dim"]
    assert len(times_of(DAYS[1]) - clicks_of(result["export"])) < 5  # It has caught up.

    assert live.retrain(*DAYS[:2])["outcome"] == "nothing_new"
    assert live.names == [Path(result["export"]).name, "first"]
    assert sorted(path.name for path in live.exports.iterdir())[1:-1] == live.names[:1]


def test_a_suspect_day_is_refused_untrained_and_stays_out_of_later_models(live, cli, tmp_path):
    pq.write_table(bad := shuffled(DAYS[1]), tmp_path / "bad.parquet")
    refusal = cli("retrain", live.exports, "--data", tmp_path / "bad.parquet", "--json")

    assert refusal.status == 3 and live.names == ["first"]
    result = json.loads(refusal.out)
    assert (result["outcome"], result["run"]) == ("suspect", None) and "--force" in result["reason"]

    result = live.retrain(DAYS[0], bad, DAYS[2])
    assert any("still suspect, and are left out" in text for text in result["warnings"])
    result = live.retrain(DAYS[0], bad, *DAYS[2:4])
    assert result["outcome"] == "published" and len(live.names) == 3
    # The very last click began a session of the next day.
    assert clicks_of(result["export"]) & times_of(bad) <= {max(times_of(bad))}


@pytest.mark.slow
@pytest.mark.parametrize("then", ["rollback", "partial repair", "force"])
def test_a_suspect_day_is_learned_only_by_force(then, live):
    bad = shuffled(DAYS[1])
    assert live.retrain(bad)["outcome"] == "suspect"
    if then == "rollback":
        recsys.export(live.exports / "first", live.exports / "rollback")
    elif then == "partial repair":
        assert live.retrain(bad, shuffled(DAYS[2]))["outcome"] == "suspect"
    result = live.retrain(bad, *DAYS[2:4], force=then == "force")

    learned = len(clicks_of(result["export"]) & times_of(bad)) / len(times_of(bad))
    assert learned == pytest.approx(1 if then == "force" else 0, abs=0.05)


@pytest.mark.slow
def test_a_first_model_without_a_test_split_still_checks_the_day(tmp_path):
    own = Shop(tmp_path, "gng-ode", DAYS[0], settings=SMALL, log_options={"test_fraction": 0})

    assert own.retrain(shuffled(DAYS[1]))["outcome"] == "suspect"


def test_a_day_in_the_future_is_not_learned(live):
    later = pc.add(DAYS[1]["timestamp"], timedelta(days=36_500))

    with pytest.raises(InputError, match="ends in the future"):
        live.retrain(DAYS[1].set_column(3, "timestamp", later))
    assert live.names == ["first"]


def test_a_worse_model_is_refused_unless_forced(live, monkeypatch):
    def ruin(model):
        """Put the session's own items first, and forget which items go together."""
        model.repeat.output.bias.data[0] = 10
        model.voting.counts.zero_()

    at_step(monkeypatch, 1, ruin)
    result = live.retrain(DAYS[1])

    assert result["outcome"] == "worse" and result["comparison"]["p"] < 0.05
    assert live.names == ["first"]
    forced = live.retrain(DAYS[1], force=True)
    assert forced["comparison"] == result["comparison"] and len(live.names) == 2


def test_a_quiet_day_waits_for_more(live):
    result = live.retrain(DAYS[1].slice(0, 40))

    assert (result["outcome"], result["run"]) == ("undecided", None) and live.names == ["first"]


def test_a_model_that_trains_no_weights_is_built_anew_with_its_options(tmp_path):
    days = [day.rename_columns(ODD_COLUMNS) for day in DAYS]
    options = ODD_OPTIONS | {"min_item_count": 2, "test_last": "2d"}
    first = {"log_options": options, "settings": {"eval.metric": "mrr@10"}}
    own = Shop(tmp_path, "sequential-rules", days[0], **first)
    with pytest.raises(InputError, match="would forget the earlier days"):
        own.retrain(days[1])
    result = own.retrain(*days[:2])

    assert result["outcome"] == "published" and result["comparison"]["metric"] == "mrr@10"
    assert result["comparison"]["examples"] == result["check"]["examples"]
    assert Run.open(Path(result["export"])).data.prepare_options["min_item_count"] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "task"),
    [
        ("gng-ode", "session"),
        *((model, "history") for model in ("gng-ode", "frequent", "tifu-knn")),
        *((model, "collaborative") for model in ("gode-cf", "ease")),
    ],
)
def test_each_task_publishes_a_sound_day_and_refuses_a_shuffled_one(model, task, tmp_path):
    days = cut(orders(400) if task == "history" else shop(4000), 3, 1, 1)
    own = Shop(tmp_path, model, days[0], log_options={"task": task}, catalogue=catalogue())
    outcomes = [
        own.retrain(*log, catalogue=catalogue())["outcome"]
        for log in (days[:2], days[:2], [*days[:2], shuffled(days[2])], days)
    ]

    assert outcomes == ["published", "nothing_new", "suspect", "published"]
    newest = own.exports / own.names[0]
    assert recsys.load(newest).recommend(["coffee-03"])["titles"]


@pytest.mark.parametrize(
    ("harm", "fourth"), [slow(exchanged, "published"), slow(shuffled, "suspect")]
)
def test_after_three_suspect_days_only_data_that_can_be_learned_passes(harm, fourth, live):
    days = cut(harm(pa.concat_tables(DAYS[1:])), 1, 1, 1, 1, 1)
    for last in (1, 2, 2, 3):  # A second try at a day doesn't count.
        result = live.retrain(*days[:last])
        assert (result["outcome"], result["run"]) == ("suspect", None)
    result = live.retrain(*days[:4])
    assert result["outcome"] == fourth and result["run"]

    if fourth == "suspect":
        result = live.retrain(*days[:4], force=True)
    usual = Run.open(Path(result["export"])).result()["test"]["hr@20"]
    assert live.retrain(*days)["check"]["usual"]["hr@20"] == pytest.approx(usual)


@pytest.mark.slow
def test_a_long_logs_day_after_a_pause_is_tested_on_its_own_end(tmp_path):
    earlier, day = cut(shop(25_000), 150, 1)
    day = day.set_column(3, "timestamp", pc.add(day["timestamp"], timedelta(days=2)))
    own = Shop(tmp_path, "sequential-rules", earlier)
    result = own.retrain(earlier, day)

    assert result["comparison"]["examples"] == pytest.approx(result["check"]["examples"], rel=0.5)
    assert result["outcome"] == "published"
    assert own.retrain(earlier, day)["outcome"] == "nothing_new"


@pytest.mark.slow
def test_a_repaired_day_is_learned(live):
    assert live.retrain(shuffled(DAYS[1]))["outcome"] == "suspect"
    result = live.retrain(*DAYS[1:3])

    assert len(clicks_of(result["export"]) & times_of(DAYS[1])) > 0.95 * len(times_of(DAYS[1]))


@pytest.mark.slow
def test_old_exports_and_runs_go_and_a_damaged_export_is_replaced(live, tmp_path):
    exports = [Path(live.retrain(day, keep_exports=2)["export"]) for day in DAYS[1:4]]
    assert live.names == [exports[2].name, exports[1].name, "first"] and not exports[0].exists()
    assert len(list(tmp_path.glob("runs/retraining-*/*"))) == 1

    (exports[2] / "model.safetensors").write_bytes(b"cut short")
    (live.exports / "retraining/journal.json").write_text("{")
    result = live.retrain(DAYS[3], keep_exports=2)
    assert (result["outcome"], result["live"]) == ("published", str(exports[1]))

    recsys.export(exports[1], live.exports / "rollback")
    assert live.retrain(DAYS[2])["live"] == str(live.exports / "rollback")


@pytest.mark.parametrize("rival", ["job", slow("export")])
def test_it_gives_way_to_whoever_came_later(rival, live, monkeypatch):
    def interfere(_):
        if rival == "job":
            claim(live.exports / "retraining")
        else:
            recsys.export(live.first["run"], live.exports / "by-hand")

    at_step(monkeypatch, 1, interfere)
    with pytest.raises(InputError, match=r"Another process has begun|has changed meanwhile"):
        live.retrain(DAYS[1])
    assert not any(name.startswith("retrained") for name in live.names)


def test_what_it_cannot_use_is_named(live, dataset, tmp_path):
    with pytest.raises(InputError, match="is not a folder of exports"):
        recsys.retrain(tmp_path / "empty", DAYS[1])
    with pytest.raises(InputError, match=r"is one model.* --out models/first"):
        recsys.retrain(live.first["run"], DAYS[1])
    with pytest.raises(InputError, match="must be a log"):
        recsys.retrain(live.exports, dataset.path)
    with pytest.raises(InputError, match="must be 2 or more"):
        live.retrain(DAYS[1], keep_exports=1)
    with pytest.raises(InputError, match="The live model's task is session"):
        live.retrain(DAYS[1], log_options={"task": "history"})
    with pytest.raises(InputError, match="on rows that they have learned"):
        live.retrain(*DAYS[:2], log_options={"keep": "already_learned"})
    with pytest.raises(InputError, match="has no times"):
        live.retrain(log_of(*["ab"] * 9))
    (samples := live.exports / "first/samples.jsonl").write_text(
        samples.read_text().replace('"scores": [-', '"scores": [')
    )
    with pytest.raises(InputError, match=r"No export in .* is sound"):
        live.retrain(DAYS[1])


def test_a_baseline_keeps_its_catalogue_and_takes_a_stock_update(tmp_path):
    days = cut(orders(200), 3, 1, 1)
    own = Shop(
        tmp_path, "frequent", days[0], log_options={"task": "history"}, catalogue=catalogue()
    )
    best = recsys.load(own.exports).recommend(k=1)["items"]

    own.retrain(*days[:2], catalogue=pa.table({"item_id": best, "stock": [0]}), force=True)
    own.retrain(*days, force=True)

    found = recsys.load(own.exports).recommend()
    assert len(own.names) == 3 and all(found["titles"]) and best[0] not in found["items"]


def test_a_first_catalogue_becomes_features(tmp_path):
    own = Shop(tmp_path, "gng-ode", DAYS[0], settings=SMALL | {"train.max_steps": 2})

    run = own.retrain(DAYS[1], catalogue=catalogue(), force=True)["run"]

    assert Run.open(Path(run)).settings.model.features


def test_an_early_since_does_not_undo_a_later_window(tmp_path):
    own = Shop(tmp_path, "gng-ode", DAYS[0], settings=SMALL | {"train.max_steps": 2})
    live, options = Run.open(own.exports / "first"), {"since": "2001-01-01"}
    since = pc.min(DAYS[2]["timestamp"]).value

    with ExitStack() as holds:
        log = DayLog(live, pa.concat_tables(DAYS[:3]), None, options, "cpu", holds)
        assert log.new_rows(since=since).start >= since


def test_a_day_without_times_of_day_says_why_it_is_undecided(tmp_path):
    def day(number):
        rows = {"user": range(60), "item": [n * number % 7 for n in range(60)]}
        return pa.table(rows | {"date": [f"2024-03-{number:02}"] * 60})

    first = pa.concat_tables(map(day, range(1, 11)))
    own = Shop(tmp_path, "frequent", first, log_options={"task": "history"})

    assert "only dates" in own.retrain(first, day(11))["reason"]
