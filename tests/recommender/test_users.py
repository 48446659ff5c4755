import csv
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recsys
from recsys import InputError
from recsys.data.manifest import SPLITS
from recsys.runs.model_loading import load_model
from recsys.runs.run import Run
from tests.support import NO_SPLITS, log_of_users, prepared, train, users_in


@pytest.fixture(scope="module")
def model(users_trained):
    return recsys.load(users_trained["run"])


@pytest.fixture
def tiny(tmp_path):
    """A run whose dataset is gone. The user `all` has every item."""
    log = log_of_users(**{"all": ["007", "=1+1", "c", "d"], "@me": ["007", "c", "d"]})
    train(prepared(tmp_path / "data", log, task="collaborative"), tmp_path / "run")
    shutil.rmtree(tmp_path / "data")
    return tmp_path / "run"


def test_a_user_is_offered_all_but_the_items_of_every_split(users_dataset, model):
    catalogue = set(users_dataset.all_items.ids.to_pylist())
    for user, seen in list(users_in(users_dataset, *SPLITS).items())[:10]:
        assert set(model.recommend(user=user, k=10**6)["items"]) == catalogue - set(seen)


@pytest.fixture(scope="module", params=["gode-cf", "ease", "item-knn"])
def of_two_shelves(request, tmp_path_factory):
    """A model of users who each keep to one shelf."""
    users = {
        f"{shelf}{n}": [f"{shelf}{(n + i) % 6}" for i in range(4)]
        for shelf in "xy"
        for n in range(6)
    }
    folder = tmp_path_factory.mktemp("shelves")
    prepared(folder, log_of_users(**users), task="collaborative", valid_fraction=0)
    return recsys.load(recsys.train(request.param, folder, progress=False)["run"])


def test_a_new_user_is_offered_items_like_their_own(of_two_shelves):
    result = of_two_shelves.recommend(["y1", "new", "y2", "y1"], k=2)
    assert set(result["items"]) == {"y0", "y3"} and result["unknown_items"] == ["new"]


def test_a_known_users_new_items_change_their_ranking(of_two_shelves):
    before = of_two_shelves.recommend(user="x0", exclude=["y1", "y2", "y3"])
    after = of_two_shelves.recommend(["y1", "y2", "y3"], user="x0")

    old, new = (dict(zip(each["items"], each["scores"], strict=True)) for each in (before, after))
    assert new.keys() == old.keys()
    assert new["y4"] - new["x4"] > old["y4"] - old["x4"] + 0.01


def test_only_items_that_are_new_to_a_run_change_a_users_scores(users_dataset, tmp_path):
    train(users_dataset, tmp_path, {"train.catch_up": False, "train.max_steps": 2})
    model, (user, held_out) = (
        recsys.load(tmp_path),
        next(iter(users_in(users_dataset, "test").items())),
    )
    before = model.recommend(user=user)

    for items in ([], held_out, ["unknown"]):
        assert model.recommend(items, user=user)["scores"] == before["scores"]
    vectors = load_model(Run.open(tmp_path))[0].index_vectors()
    known = users_dataset.vocabularies
    products = vectors["items"] @ vectors["users"][known.users.number(user)]
    assert before["scores"] == pytest.approx(products[known.items.encode(before["items"])].tolist())


def test_an_unknown_user_with_items_is_a_new_one(model):
    result = model.recommend(["coffee-03"], user="nobody")

    assert result["items"] == model.recommend(["coffee-03"])["items"]
    assert "taken to be a new user" in result["warnings"][-1]


def test_an_item_with_too_low_a_rating_is_not_offered_again(tmp_path):
    log = log_of_users(u="abc", v="abcd").append_column("rating", [[5, 5, 1, 5, 5, 5, 5]])
    prepared(tmp_path, log, task="collaborative", min_rating=4)
    model = recsys.load(recsys.train("item-knn", tmp_path, progress=False)["run"])

    assert model.recommend(user="u")["items"] == ["d"]
    assert model.recommend_all(tmp_path / "top.parquet")["rows"] == 1


def test_only_an_earlier_list_is_overwritten(tiny, tmp_path):
    model, before = recsys.load(tiny), (tiny / "users.parquet").read_bytes()
    for name in ("top.csv", "top.parquet") * 2:
        assert model.recommend_all(tmp_path / name)["rows"] == 1

    with pytest.raises(recsys.InputError, match="exists and holds no recommendations"):
        model.recommend_all(tiny / "users.parquet")
    assert (tiny / "users.parquet").read_bytes() == before


def test_the_file_has_every_users_list(users_dataset, model, tmp_path):
    result = model.recommend_all(tmp_path / "top.parquet", k=3)

    rows = pq.read_table(tmp_path / "top.parquet").to_pylist()
    assert len(rows) == result["rows"] == 3 * result["users"] == 3 * len(users_dataset.all_users)
    assert [(row["user"], row["rank"], row["item"]) for row in rows] == [
        (user, rank, item)
        for user in users_in(users_dataset, *SPLITS)
        for rank, item in enumerate(model.recommend(user=user, k=3)["items"], 1)
    ]


def test_a_csv_file_holds_no_formula(cli, tiny, tmp_path):
    assert "1 rows" in cli("recommend", tiny, "--output", tmp_path / "top.csv").out

    with (tmp_path / "top.csv").open(newline="") as file:
        assert [row[:3] for row in csv.reader(file)] == [
            ["user", "rank", "item"],
            ["'@me", "1", "'=1+1"],
        ]


def test_a_user_with_every_item_gets_an_empty_list_and_a_note(cli, tiny):
    outcome = cli("recommend", tiny, "--user", "all", "--json")

    assert outcome.json["items"] == [] and "left to offer: 0" in outcome.err
    assert cli("recommend", tiny, "--user", "@me", "--json").json["items"] == ["=1+1"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--user", "nobody"], "didn't train on the user 'nobody'"),
        ([], "Give some with --items"),
        (["--user", "nobody", "--items", "a"], "knows none of the items 'a'"),
        (["--output", "top.csv", "--at", "1700000000"], "takes no times"),
        (["--user", "1", "--at", "1700000000"], "takes no times"),
        (["--user", "1", "--output", "top.csv"], "takes none of"),
        (["--output", "top.txt"], ".parquet or .csv"),
    ],
)
def test_a_bad_request_is_explained(cli, users_trained, options, cause):
    outcome = cli("recommend", users_trained["run"], "--no-fallback", *options)

    assert outcome.status == 2 and cause in outcome.err


def test_the_tasks_are_not_mixed_up(cli, dataset, trained, users_dataset):
    for arguments, cause in [
        (("recommend", trained["run"], "--user", "1"), "knows no users"),
        (("train", "gode-cf", "--data", dataset.path), "--task collaborative"),
        (("evaluate", trained["run"], "--data", users_dataset.path), "this is a session run"),
        (("train", "mf", "--data", users_dataset.path, "--set", "eval.metric=hr@20"), "recall@20"),
    ]:
        outcome = cli(*arguments)
        assert outcome.status == 2 and cause in outcome.err


def test_asking_for_a_users_own_items_is_an_error(users_trained, trained, tmp_path):
    model, items = recsys.load(users_trained["run"]), ["coffee-03"]

    assert model.recommend(items, exclude_seen=True) == model.recommend(items)
    with pytest.raises(InputError, match="exclude_seen=False would have no effect"):
        model.recommend(items, exclude_seen=False)
    with pytest.raises(InputError, match="exclude_seen=False would have no effect"):
        model.recommend_all(tmp_path / "lists.csv", exclude_seen=False)
    assert items[0] in recsys.load(trained["run"]).recommend(items, exclude_seen=False)["items"]


def test_a_user_with_only_low_ratings_is_not_offered_those_items(tmp_path):
    log = pa.table({"user": [*"aabb", "grump"], "item": [*"xyxzx"], "rating": [5, 5, 5, 5, 1]})
    options = {"task": "collaborative", "min_rating": 4} | NO_SPLITS
    run = recsys.train("popular", log, log_options=options, out=tmp_path, progress=False)["run"]

    assert sorted(recsys.load(run).recommend(user="grump")["items"]) == ["y", "z"]


def test_an_item_that_was_too_rare_at_first_stays_hidden_from_its_early_user(tmp_path):
    rows = ["ax", "ar", "bx", "by", "cx", "cy", "dy", "dx", "br", "cr"]
    user, item = map(list, zip(*rows, strict=True))
    log = pa.table({"user": user, "item": item, "time": range(1_700_000_000, 1_700_000_010)})
    options = {"task": "collaborative", "min_item_count": 2, "valid_fraction": 0}
    run = recsys.train("popular", log, log_options=options, out=tmp_path, progress=False)["run"]

    model = recsys.load(run)

    assert model.recommend(user="d")["items"] == ["r"]
    assert model.recommend(user="a")["items"] == ["y"]


def test_a_rare_held_out_item_stays_hidden_from_its_user_after_a_warm_start(tmp_path):
    def log(start, *rows):
        user, item = map(list, zip(*rows, strict=True))
        return pa.table({"user": user, "item": item, "time": range(start, start + len(rows))})

    options = {"task": "collaborative", "min_item_count": 2, "valid_fraction": 0}
    quick = {"settings": {"train.max_steps": 1}, "progress": False}
    first = log(1_700_000_000, "ax", "bx", "by", "cy", "ar")
    parent = recsys.train("mf", first, log_options=options, out=tmp_path / "a", **quick)["run"]
    later = {"log_options": options | NO_SPLITS, "init_from": parent, "out": tmp_path / "b"}

    run = recsys.train("mf", log(1_710_000_000, "br", "cr", "cx"), **later, **quick)["run"]

    assert recsys.load(run).recommend(user="a")["items"] == ["y"]


@pytest.mark.parametrize("option", [("--items", "th\udce9"), ("--where", "a=th\udce9")])
def test_an_argument_that_is_no_text_is_refused(cli, users_trained, option):
    assert "is not UTF-8 text" in cli("recommend", users_trained["run"], *option).err
