import json
import shutil
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import torch

import recsys
from recsys import InputError
from recsys.data.synthetic import shop
from recsys.runs.model_loading import load_model
from recsys.runs.optimizer_state import by_weight
from recsys.runs.run import Run
from recsys.workflows.train import claim_run, train_run
from tests.support import (
    FULL_SOFTMAX,
    NO_DROPOUT,
    NO_SPLITS,
    assert_same_run,
    in_group,
    log_of,
    log_of_users,
    losses,
    prepared,
    train,
    users_in,
)

ONE_STEP = {"train.max_steps": 1}


def next_day(seed=1):
    """Coffee is gone, and tea is new. So are the users from 50 on."""
    log = shop(200, seed)
    items = pc.replace_substring(log["item_id"], "coffee", "tea")
    users = pc.if_else(pc.less(log["user_id"], 25), log["user_id"], pc.add(log["user_id"], 100))
    times = pc.add(log["timestamp"], pa.scalar(40 * 86_400, pa.duration("s")))
    return pa.table({"user": users, "session": log["session_id"], "item": items, "time": times})


@pytest.fixture(scope="module", params=["session", "collaborative"])
def days(request, tmp_path_factory, trained, users_trained):
    """Yesterday's run, and today's dataset."""
    run = {"session": trained, "collaborative": users_trained}[request.param]["run"]
    options = {"task": request.param, "keep": "already_learned"}  # Some pairs come again.
    return run, prepared(tmp_path_factory.mktemp("today"), next_day(), **options)


def rows_by_id(run, step):
    """{(kind, id): the table's row and its two moments}, and the other weights likewise."""
    (model, ids), checkpoint = load_model(run), run.checkpoints.load(step)
    moments, [(table, kinds)] = by_weight(checkpoint.optimizer), model.id_tables.items()
    found = {name: [checkpoint.weights[name], *moments[name][:2]] for name in moments}
    keys = [(kind, id_) for kind in kinds for id_ in getattr(ids, kind).ids.to_pylist()]
    return dict(zip(keys, torch.stack(found.pop(table), dim=1), strict=True)), found


@pytest.mark.parametrize("more", [{}, FULL_SOFTMAX], ids=["same", "other-optimiser"])
def test_weights_and_moments_follow_their_ids(days, more, tmp_path, caplog):
    parent, today = days
    if more and today.manifest.task != "session":
        more = {"model.loss": "bpr"}
    with caplog.at_level("INFO"):
        result = train(today, tmp_path, {"train.max_steps": 1} | more, init_from=parent)

    earlier = Run.open(recsys.storage.files.storage_path(parent)).served()
    old, others = rows_by_id(earlier, earlier.selected_step())
    new, copies = rows_by_id(Run.open(tmp_path), 0)
    torch.testing.assert_close({key: new[key] for key in old}, old, rtol=0, atol=0)
    torch.testing.assert_close(copies, others, rtol=0, atol=0)
    assert not any(new[key][1:].any() for key in new.keys() - old.keys())
    before, now = ({id_ for kind, id_ in each if kind == "items"} for each in (old, new))
    own = set(today.vocabulary.ids.to_pylist())
    counts = {"shared": len(before & own), "new": len(own - before), "absent": len(before - own)}
    assert now == before | own and result["parent"]["items"] == counts and min(counts.values())
    assert (
        "Items: {shared} carried over, {new} new, {absent} absent".format(**counts) in caplog.text
    )


def test_the_run_records_its_origins_and_needs_no_parent_later(days, tmp_path):
    shutil.copytree(days[0], parent := tmp_path / "parent")
    result = train(days[1], run := tmp_path / "run", init_from=parent)
    config = json.loads((run / "config.json").read_text())
    shutil.rmtree(parent)

    assert config["parent"]["path"] == str(parent) and config["recsys_version"]
    assert config["data"]["content_hash"] == days[1].manifest.content_hash
    assert config["data"]["last_time"] == days[1].manifest.splits["train"].times[1]
    for folder in (run, recsys.export(run, tmp_path / "export")["export"]):
        assert recsys.evaluate(folder)["metrics"] == result["test"]
    assert len(recsys.load(run).recommend(["coffee-03", "tea-03"], k=5)["items"]) == 5


def test_a_warm_run_resumes_and_takes_any_number_of_workers(days, tmp_path):
    warm = partial(train, days[1], init_from=days[0])
    warm(whole := tmp_path / "whole", NO_DROPOUT)
    warm(parts := tmp_path / "parts", NO_DROPOUT | {"train.max_steps": 1})
    shutil.copytree(parts, shared := tmp_path / "shared")
    warm(parts, NO_DROPOUT)
    stored = Run.open(whole)
    run = Run.of(shared, stored.settings, days[1], stored.parent)
    in_group(partial(train_run, run=run, dataset=days[1], token=claim_run(run, days[1])), 2)

    assert_same_run(parts, whole)
    assert losses(shared)[:20] == pytest.approx(losses(whole)[:20], abs=1e-4)


def test_a_new_item_starts_near_the_items_clicked_beside_it(trained, tmp_path):
    today = prepared(tmp_path / "today", log_of(["pets-00", "fresh", "pets-01"]), **NO_SPLITS)
    train(today, tmp_path / "run", {"train.max_steps": 1}, init_from=trained["run"])

    rows = {id_: each[0] for (_, id_), each in rows_by_id(Run.open(tmp_path / "run"), 0)[0].items()}
    start = rows["fresh"] - (rows["pets-00"] + rows["pets-01"]) / 2
    assert 0 < start.norm() < 0.7  # about what a cold start would draw


def test_users_keep_their_earlier_items_but_not_todays_targets(tmp_path, caplog):
    collaborative = partial(prepared, task="collaborative")
    first = collaborative(tmp_path / "a", log_of_users(ann="abcd", bob="bcde", eve="ae"))
    today = collaborative(tmp_path / "b", log_of_users(ann="xyd", cat="axb"))
    train(first, tmp_path / "old")
    result = train(today, tmp_path / "new", init_from=tmp_path / "old")

    seen = Run.open(tmp_path / "new").extend(today)
    graph = users_in(seen, "train")
    assert graph == {"ann": [*"abcx"], "cat": ["a"], "bob": [*"bcde"], "eve": [*"ae"]}
    assert seen.all_items.decode(seen.histories("train").items[seen.train_positions]) == [*"xa"]
    assert result["parent"]["users"] == {"shared": 1, "new": 1, "absent": 2}
    assert sorted(recsys.load(tmp_path / "new").recommend(user="bob")["items"]) == [*"axy"]


def test_held_out_data_that_the_parent_had_draws_a_warning(users_dataset, tmp_path, caplog):
    parent = train(users_dataset, tmp_path / "parent", ONE_STEP | {"train.catch_up": False})
    options = {"init_from": parent["run"], "log_options": {"keep": "already_learned"}}
    halves = {"task": "collaborative", "test_fraction": 0.5}
    train(prepared(tmp_path / "a", shop(400), **halves), tmp_path / "b", ONE_STEP, **options)
    assert "interactions from the training data of the parent" in caplog.text

    caplog.clear()
    train(users_dataset, tmp_path / "c", ONE_STEP, **options)  # It only held those out.
    assert "too high" not in caplog.text


def test_a_parent_that_doesnt_fit_is_refused(dataset, trained, users_trained, tmp_path):
    strangers = prepared(tmp_path / "strangers", log_of("xy"), **NO_SPLITS)
    shutil.copytree(trained["run"], unfinished := tmp_path / "unfinished")
    (unfinished / "result.json").unlink()
    out = tmp_path / "run"
    for data, settings, parent, message in (
        (
            dataset,
            {"model.dim": 8},
            trained["run"],
            "its model.dim is 16, not 8.*--set model.dim=16",
        ),
        (dataset, {"model.ode": "mlp"}, trained["run"], "its model.ode is gng, not mlp"),
        (dataset, {}, users_trained["run"], "is a run of gode-cf"),
        (strangers, {}, trained["run"], "knows none of this data's items"),
        (dataset, {}, unfinished, "hasn't finished"),
        (dataset, {}, tmp_path / "nothing", "does not exist"),
    ):
        with pytest.raises(InputError, match=message):
            train(data, out, settings, init_from=parent)
    with pytest.raises(InputError, match="trains no weights"):
        recsys.train("popular", dataset.path, out=out, init_from=trained["run"])
    with pytest.raises(InputError, match="started from scratch, not from the weights"):
        train(dataset, trained["run"], init_from=trained["run"])
    assert not out.exists()
