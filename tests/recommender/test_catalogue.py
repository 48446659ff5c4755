"""Requests with a catalogue: stock, new items, `where`, titles and reasons."""

import pickle

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import recsys
from recsys import InputError
from recsys.data import synthetic
from tests.support import NO_CATCH_UP, NO_SPLITS, SMALL, event_log, log_of
from tests.visit_logs import START, log_of_visits

ROWS = synthetic.catalogue()
IS_LATE = pc.match_substring_regex(ROWS["item_id"], "-4[01]$")
LATE, SOLD_OUT = (
    set(ROWS.filter(rows)["item_id"].to_pylist()) for rows in (IS_LATE, pc.field("stock") == 0)
)
ALL = {"items": ["coffee-03", "coffee-12"], "k": 10_000}
TITLES = {"a": "=HYPERLINK(1)", "b": "[bold]\x1b[31mred", "c": 'two\nlines, "quoted"', "d": None}


@pytest.fixture(scope="module", params=["session", "history", "collaborative"])
def run(request, tmp_path_factory):
    """A model that has not seen the rows of the `LATE` items, which some users have had."""
    task, out = request.param, tmp_path_factory.mktemp("run")
    log = synthetic.orders(40) if task == "history" else synthetic.shop(150)
    model = {"session": "gru4rec", "history": "gng-ode", "collaborative": "lightgcn"}[task]
    settings = SMALL | NO_CATCH_UP | {"train.epochs": 1, "model.features": 16}
    options = {"log_options": NO_SPLITS | {"task": task}, "settings": settings, "progress": False}
    return recsys.train(model, log, catalogue=ROWS.filter(pc.invert(IS_LATE)), out=out, **options)[
        "run"
    ]


@pytest.fixture(scope="module")
def titled(tmp_path_factory):
    rows = [("ann", day, "ab") for day in range(4)] + [("bob", 15, "cd"), ("bob", 15.5, "cx")]
    events = ["view"] * 2 + ["buy"] * 10
    catalogue = pa.table({"item": list(TITLES), "title": list(TITLES.values())})
    return recsys.train(
        "frequent",
        log_of_visits(rows, event=events),
        catalogue=catalogue,
        out=tmp_path_factory.mktemp("titled"),
        log_options=NO_SPLITS | {"task": "history"},
        progress=False,
    )["run"]


def test_new_items_come_in_and_sold_out_ones_go(run):
    model = recsys.load(run)
    before = set(model.recommend(**ALL)["items"])
    assert not before & (LATE | SOLD_OUT)

    model.update_catalogue(ROWS.filter(IS_LATE))
    model.update_catalogue(pa.table({"item_id": ["coffee-01", "coffee-25"], "stock": [0, 3]}))
    after = model.recommend(**ALL)
    assert set(after["items"]) == before - {"coffee-01"} | LATE | {"coffee-25"}
    assert None not in after["titles"]
    assert not after["warnings"]


def test_a_new_item_can_be_in_a_request(run):
    model = recsys.load(run, catalogue=ROWS)
    found = model.recommend(["coffee-40"], actions=[None], k=10_000, exclude_seen=True)

    assert found["unknown_items"] == []
    assert LATE - set(found["items"]) == {"coffee-40"}
    assert found["items"][:20] != model.recommend(["toys-40"], exclude_seen=True)["items"]
    assert set(model.similar("coffee-40", k=10_000)["items"]) == set(found["items"])


def test_where_filters_before_the_top_k(run):
    model, titles = (
        recsys.load(run),
        dict(zip(*ROWS.select([0, 1]).to_pydict().values(), strict=True)),
    )
    wanted = [
        id_ for id_ in model.recommend(**ALL)["items"] if titles[id_].split()[1] in "tea toys"
    ]
    found = model.recommend(**ALL | {"k": 30}, where={"category": ["tea", "Toys"]})

    assert found["items"] == wanted[:30]
    assert found["titles"] == [titles[id_] for id_ in wanted[:30]]


def test_a_worker_writes_the_lists_and_reasons_of_single_requests(run, monkeypatch, tmp_path):
    def on_a_worker(load, score, parts, run, workers):
        load, score, parts = pickle.loads(pickle.dumps((load, score, list(parts))))
        return (score(load(run, "cpu"), part) for part in parts)

    monkeypatch.setattr("recsys.distributed.scoring.map_parts", on_a_worker)
    model, items = recsys.load(run, catalogue=ROWS), ["toys-01", "novel", "coffee-41"]
    log = pa.table({"user": ["new"] * 3, "item": items})
    model.recommend_all(tmp_path / "a.parquet", log=log, k=50, explain=True, workers=1)
    written, single = (
        pq.read_table(tmp_path / "a.parquet"),
        model.recommend(items, k=50, explain=True),
    )

    for name in ("item", "title", "reason", "reason_item"):
        assert written[name].to_pylist() == single[f"{name}s"]
    assert set() < set(single["reason_items"]) - {None} <= set(items)


def test_a_stored_item_that_was_unknown_is_read_once_it_is_added(tmp_path):
    rows = [(f"u{n}", day, "abc") for n in range(3) for day in (0, 1, 2, 10)]
    rows += [("ann", 11, "axy"), ("ann", 12, "b")]
    colours = pa.table({"item": list("abcy"), "colour": ["red", "red", "blue", "blue"]})
    settings = (
        SMALL | NO_CATCH_UP | {"train.epochs": 1, "model.features": 4, "model.repeat_head": True}
    )
    options = {"task": "history", "valid_fraction": 0, "test_last": "5d"}
    recsys.train(
        "gru4rec",
        log_of_visits(rows),
        catalogue=colours.slice(0, 3),
        out=tmp_path,
        log_options=options,
        settings=settings,
        progress=False,
    )
    model = recsys.load(tmp_path, catalogue=colours)
    stored = model.recommend(user="ann")
    told = model.recommend(
        list("axyb"), times=[START + n * 86_400_000_000 for n in (11, 11, 11, 12)]
    )

    assert sorted(stored["items"]) == list("abcxy")
    assert (told["items"], told["unknown_items"]) == (stored["items"], ["x"])
    assert told["scores"] == pytest.approx(stored["scores"])


@pytest.mark.parametrize("catch_up", [False, True])
def test_an_added_item_is_not_offered_to_a_user_who_had_it_or_rated_it_low(tmp_path, catch_up):
    early = event_log(ann="5:a 5:b 1:x", bob="5:a 5:b 5:c", cy="5:c")
    log = pa.concat_tables([early, event_log(100, ann="5:y", bob="5:x", cy="5:a")])
    options = {"valid_fraction": 0, "test_last": "30m", "min_rating": 3, "min_item_count": 2}
    colours = pa.table({"item": list("abcxyz"), "colour": ["red", "blue"] * 3})
    result = recsys.train(
        "lightgcn",
        log.rename_columns({"event": "rating"}),
        catalogue=colours.slice(0, 3),
        out=tmp_path / "run",
        log_options=options,
        settings=SMALL | {"train.epochs": 1, "model.features": 4, "train.catch_up": catch_up},
        progress=False,
    )
    recsys.export(tmp_path / "run", tmp_path / "export")
    model = recsys.load(tmp_path / "export", catalogue=colours)

    assert bool(result["caught_up"]) == catch_up
    assert set(model.recommend(user="ann")["items"]) == set("cz")
    assert set(model.recommend(["z"], user="bob")["items"]) == {"y"}
    assert set(model.recommend(["a"], user="new")["items"]) == set("bcxyz")


def test_a_model_without_features_says_that_it_cannot_add_items(titled):
    today = pa.table({"item": ["a", "new", "gone"], "in_stock": [False, True, False]})
    found = recsys.load(titled, catalogue=today).recommend(["gone", "other"], user="ann")

    assert sorted(found["items"]) == ["b", "c", "d", "other", "x"]
    assert "can't offer 1 of the catalogue's items, such as 'new'" in found["warnings"][0]


def test_a_repeat_says_what_was_done_and_when(titled):
    found = recsys.load(titled).recommend(user="ann", explain=True, k=3)

    assert found["reasons"][0] == "viewed once and bought 3 times, most recently 12 days ago"
    assert found["reason_items"] == [*found["items"][:2], None]


def test_an_item_without_a_click_is_never_called_popular_or_trending(run):
    found = recsys.load(run, catalogue=ROWS).recommend(**ALL, explain=True)
    reasons = dict(zip(found["items"], found["reasons"], strict=True))

    assert not {reasons[id_] for id_ in LATE} & {"popular", "trending"}


def test_only_an_item_with_many_clicks_is_called_popular(tmp_path):
    log = log_of("ab", "ab", "ab", "ac")
    recsys.train("trending", log, out=tmp_path, log_options=NO_SPLITS, progress=False)
    found = recsys.load(tmp_path).recommend(["a"], exclude_seen=True, explain=True)

    assert found["items"] == ["b", "c"]
    assert found["reasons"] == ["popular", "ranked highly by the model"]


def test_titles_stay_text(titled, cli, tmp_path):
    printed = cli("recommend", titled, "--user", "ann", "--explain").out
    assert "[bold]\\x1b[31mred" in printed
    assert "\x1b" not in printed

    for _ in range(2):  # The second time, it replaces its own file.
        options = "--output", tmp_path / "lists.csv", "--explain", "-k", 2
        assert cli("recommend", titled, *options).status == 0
    written = pyarrow.csv.read_csv(tmp_path / "lists.csv")
    assert {"'=HYPERLINK(1)", "[bold] [31mred", 'two lines, "quoted"'} < {
        *written["title"].to_pylist()
    }
    found = recsys.load(titled).recommend(["z"], exclude=tmp_path / "lists.csv", k=9)
    assert set(found["items"]) == set("abcdxz") - set(written["item"].to_pylist()) != {"z"}
    assert (
        recsys.load(titled).recommend_all(tmp_path / "b.csv", log=tmp_path / "lists.csv")["users"]
        == 2
    )


def test_an_export_answers_as_its_run(titled, tmp_path):
    recsys.export(titled, tmp_path / "export")
    request = {"user": "bob", "where": {"title": TITLES["a"]}}
    found = recsys.load(tmp_path / "export").recommend(**request)

    assert found == recsys.load(titled).recommend(**request)
    assert found["titles"] == [TITLES["a"]]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("title=a", "must map columns to values"),
        ({"title": []}, "from 1 to"),
        ({"title": {"a": 1}}, "neither text nor a number"),
        ({"colour": "red"}, "no column 'colour'"),
        ({"title": "nothing"}, "No item that is in stock matches where="),
    ],
)
def test_a_where_that_is_refused(titled, where, message):
    with pytest.raises(InputError, match=message):
        recsys.load(titled).recommend(user="ann", where=where)
