"""A trained run, given a log that it has not seen."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recsys
from recsys import InputError
from recsys.data.manifest import SPLITS
from tests.support import NO_SPLITS, log_of, log_of_users, sessions_in, users_in


def lists_in(path):
    lists = {}
    for row in pq.read_table(path).to_pylist():
        lists.setdefault(row.get("session") or row["user"], []).append(row["item"])
    return lists


def log_of_split(dataset, split):
    sessions = sessions_in(dataset, split).items()
    rows = [(id_, *click) for id_, own in sessions for click in zip(*own, strict=True)]
    return pa.table(list(zip(*rows, strict=True)), names=["session", "item", "time"])


def test_the_test_split_as_a_log_scores_as_it_did_in_training(dataset, trained, cli, tmp_path):
    pq.write_table(log_of_split(dataset, "test"), log := tmp_path / "later.parquet")
    result = cli("evaluate", trained["run"], "--data", log, "--json").json

    assert result["metrics"] == pytest.approx(trained["test"])
    assert result["examples"] == trained["test_counts"]["examples"]


def test_a_log_that_overlaps_training_draws_a_warning(dataset, trained, cli, tmp_path):
    pq.write_table(log_of_split(dataset, "train"), log := tmp_path / "old.parquet")
    assert "scores may be too high" in cli("evaluate", trained["run"], "--data", log).err


def test_a_later_log_is_read_as_the_runs_own_was(tmp_path):
    text = "visit,article,kind,seen\n" + "".join(f"s,{i},view,0{i}/02/2024\n" for i in (1, 2, 1))
    (log := tmp_path / "log.csv").write_text(text + "s,3,cart,01/02/2024\n")
    columns = {f"{role}_col": n for n, role in enumerate(("session", "item", "event", "time"), 1)}
    options = columns | NO_SPLITS | {"events": "view", "time_format": "%d/%m/%Y"}
    run = recsys.train("recent", log, log_options=options, out=tmp_path / "run")["run"]

    assert recsys.evaluate(run, log)["examples"] == 2
    assert recsys.evaluate(run, log, log_options={"events": "view,cart"})["examples"] == 3

    log.write_text("visit,article\ns,1\ns,2\n")
    assert recsys.evaluate(run, log)["examples"] == 1
    with pytest.raises(InputError, match="no event column"):
        recsys.evaluate(run, log, log_options={"events": "view"})


@pytest.mark.parametrize(("owner", "examples"), [("user", 3), ("session", 2)])
def test_a_later_log_is_grouped_as_the_runs_own_was(tmp_path, owner, examples):
    later = pa.table({"user": [1] * 4, "session": [1, 1, 2, 2], "item": [1, 2] * 2})
    later = later.append_column("ts", [[1_700_000_000 + n for n in range(4)]])
    options = NO_SPLITS | ({"session_col": "session", "gap": "1h"} if owner == "session" else {})
    own = later.select([owner, "item", "ts"])
    run = recsys.train("recent", own, log_options=options, out=tmp_path / "run")["run"]
    assert recsys.evaluate(run, later)["examples"] == examples


def test_a_later_log_needs_no_ratings(tmp_path):
    own = log_of_users(ann="ab", bob="bc").append_column("rating", [[5] * 4])
    options = NO_SPLITS | {"task": "collaborative", "min_rating": 4}
    run = recsys.train("popular", own, log_options=options, out=tmp_path / "run")["run"]
    assert recsys.evaluate(run, log_of_users(ann="c"))["metrics"]["recall@10"] == 1
    assert recsys.load(run).recommend_all(tmp_path / "o.csv", log=log_of_users(x="a"))["rows"] == 2


def test_each_session_of_a_log_gets_what_it_would_get_alone(dataset, trained, cli, tmp_path):
    sessions = dict(list(sessions_in(dataset, "test").items())[:5])
    first = next(iter(sessions))
    sessions[first] = [*sessions[first][0], "new"], [*sessions[first][1], 2 * 10**15]
    sessions["lost"] = ["new"], [2 * 10**15]
    strangers = [{"session": id_, "item": "new", "time": 2 * 10**15} for id_ in (first, "lost")]
    log = pa.concat_tables([log_of_split(dataset, "test"), pa.Table.from_pylist(strangers)])
    pq.write_table(log, tmp_path / "log.parquet")
    options = ("--input", tmp_path / "log.parquet", "--output", tmp_path / "out.parquet", "-k", 3)

    result = cli("recommend", trained["run"], *options, "--json").json
    lists, model = lists_in(tmp_path / "out.parquet"), recsys.load(trained["run"])
    assert (result["sessions"], result["skipped"], result["rows"]) == (
        len(lists),
        0,
        3 * len(lists),
    )
    for id_, (items, times) in sessions.items():
        assert lists[id_] == model.recommend(items, times=times, k=3)["items"]


def test_a_log_of_only_unknown_items_leaves_no_file(trained, tmp_path):
    with pytest.raises(InputError, match="knows none of the log's items"):
        recsys.load(trained["run"]).recommend_all(tmp_path / "out.csv", log=log_of("xy"))
    assert not list(tmp_path.iterdir())


def test_users_of_a_log_are_offered_nothing_that_they_have(users_dataset, users_trained, tmp_path):
    model = recsys.load(users_trained["run"])
    user, own = next(iter(users_in(users_dataset, *SPLITS).items()))
    [best] = model.recommend(user=user, k=1)["items"]
    rest = model.recommend([best], user=user, k=3)["items"]
    log = log_of_users(**{user: [*own, best], "newcomer": own[:2]})

    assert model.recommend_all(tmp_path / "out.parquet", log=log, k=3)["users"] == 2
    assert not {best, *own} & set(rest)
    assert lists_in(tmp_path / "out.parquet") == {
        user: rest,
        "newcomer": model.recommend(own[:2], k=3)["items"],
    }


def test_users_later_items_are_ranked_among_those_that_they_lack(
    users_dataset, users_trained, cli, tmp_path
):
    user, own = next(iter(users_in(users_dataset, *SPLITS).items()))
    [best] = recsys.load(users_trained["run"]).recommend(user=user, k=1)["items"]
    (log := tmp_path / "log.csv").write_text(
        f"user,item\n{user},{own[0]}\n{user},{best}\nx,{best}\n"
    )

    outcome = cli("evaluate", users_trained["run"], "--data", log, "--json")
    assert "Rows: 3. Kept: 2. Dropped: 1 (already learned)." in outcome.err
    assert (outcome.json["unknown_users"], outcome.json["metrics"]["ndcg@10"]) == (1, 0.5)
