"""Which rows are clicks, whose they are, and in which order."""

import csv

import pyarrow as pa
import pytest

import recsys
from recsys import InputError
from tests.ingest.support import items_of
from tests.support import BENCHMARKS, NO_SPLITS, needs_benchmarks, prepared, users_in

T = 1_710_000_001


def table(header, *rows):
    """CSV text. `{}` in a row stands for a time, a minute after that of the row before."""
    return "\n".join([header, *(row.format(T + 60 * n) for n, row in enumerate(rows))])


@pytest.mark.parametrize(
    ("reason", "row"),
    [
        ("duplicate", f"s,a,{T},view,1"),
        ("placeholder", "s,#N/A,{},view,1"),
        ("return", "s,c,{},view,-2"),
        ("no_interest", "s,c,{},Product Removed,1"),
        ("stray_time", "s,c,0,view,1"),
    ],
)
def test_a_row_that_is_no_click_is_counted_and_can_be_kept(tmp_path, reason, row):
    log = tmp_path / "log.csv"
    log.write_text(table("session,item,ts,event,qty", "s,a,{},view,1", "s,b,{},view,1", row))

    summary = recsys.prepare(log, tmp_path / "out", **NO_SPLITS)

    assert (summary["kept"], summary["dropped"][reason]) == (2, 1)
    assert recsys.prepare(log, tmp_path / "out", keep=reason, **NO_SPLITS)["kept"] == 3


@pytest.mark.parametrize(
    "rows",
    [
        ["s,a,2024-03-01,x", "s,a,2024-03-01,x"],
        ["s,a,2024-03-01 10:00:00,x", "s,a,2024-03-01 10:00:00,x"],
        [f"s,a,{T},x", f"s,a,{T},y"],
    ],
    ids=["days", "hours", "another column"],
)
def test_rows_that_may_be_two_events_stay(read, rows):
    assert items_of(read(table("session,item,time,page", *rows))) == {"s": ["a", "a"]}


def test_an_event_that_is_asked_for_is_a_click(read):
    log = table("session,item,event", "s,a,view", "s,b,refund", "s,c,refund")

    assert items_of(read(log, events="refund")) == {"s": ["b", "c"]}


@pytest.mark.parametrize("id_", ["0", "-1", "guest", "00000000-0000-0000-0000-000000000000"])
def test_an_id_like_zero_means_none_only_with_ten_times_the_rows(read, id_):
    others = [f"s{n // 2},x" for n in range(20)]

    assert id_ in read(table("session,item", *others, *[f"{id_},x"] * 20))
    assert id_ not in read(table("session,item", *others, *[f"{id_},x"] * 21))


def test_session_zero_of_each_user_is_no_placeholder(read):
    rows = [f"u{n // 2},0,x" for n in range(100)] + ["u0,1,x", "u1,1,x"] * 2

    assert len(read(table("user,session,item", *rows))) == 52


def test_only_the_sessions_that_users_share_are_renamed(read):
    rows = [f"{user},{session},x,{{}}" for user, session in ["a1", "b1", "c2", "d3", "e4"] * 2]

    assert set(read(table("user,session,item,ts", *rows))) == {"a/1", "b/1", "2", "3", "4"}


@pytest.mark.parametrize("before", ["", "NULL", "cookie-7"])
def test_a_login_does_not_end_a_session(read, before):
    log = table("user,session,item,ts", f"{before},f3a9,x,{{}}", "ann,f3a9,y,{}")

    assert items_of(read(log)) == {"f3a9": ["x", "y"]}


def test_an_anonymous_id_is_its_user_or_else_a_user_apart(read):
    rows = [",c1,a", "7,c1,b", "undefined,c2,c", ",c2,d", ",7,e", ",7,f"]

    assert items_of(read(table("user_id,anonymous_id,item", *rows))) == {
        "7": ["a", "b"],
        "c2": ["c", "d"],
        "anonymous:7": ["e", "f"],
    }


@pytest.mark.parametrize("name", ["order_id", "invoice_id"])
def test_a_guests_order_is_a_session(read, name):
    log = table(f"customer_id,{name},item,ts", "ann,1,a,{}", "ann,1,b,{}", ",2,c,{}", ",2,d,{}")

    assert items_of(read(log)) == {"1": ["a", "b"], "2": ["c", "d"]}
    assert items_of(read(log, gap="1h")) == {"ann#1": ["a", "b"], "2#1": ["c", "d"]}


def test_views_are_not_lost_where_only_purchases_have_an_order(read):
    log = table("user,order_id,item,ts", "ann,,a,{}", "ann,,b,{}", "ann,9,b,{}")

    assert items_of(read(log)) == {"ann#1": ["a", "b", "b"]}


def test_a_number_for_each_row_is_no_order(read):
    log = table("user,transaction_id,item,ts", "ann,1,a,{}", "ann,2,b,{}")

    assert items_of(read(log)) == {"ann#1": ["a", "b"]}


def test_a_date_that_each_item_has_is_no_time(read):
    rows = [f"s,{n % 2},2025-0{9 - n % 2}-01" for n in range(8)]

    assert items_of(read(table("session,item,fresh", *rows))) == {"s": list("01010101")}


def test_of_two_copies_the_earlier_click_stays_in_a_file_that_is_newest_first(read):
    rows = [f"s,{item},{T + later}" for item, later in zip("cabaz", (1, 0, 0, 0, -1), strict=True)]

    assert items_of(read(table("session,item,ts", *rows))) == {"s": list("zabc")}


def test_a_few_lists_among_ids_are_refused_until_they_are_split(read):
    log = pa.table({"session": ["s"] * 3, "item": ["a", "b", '["c", "d"]']})

    with pytest.raises(InputError, match=r"row 3: .* is a list"):
        read(log)
    assert items_of(read(log, list_separator=",")) == {"s": list("abcd")}


def test_floats_are_integers_unless_other_ids_are_decimals(read):
    def items(*ids):
        return read(table("session,item", *(f"s,{id_}" for id_ in ids)))["s"][0]

    assert items("134", "134.0", "007", "007.0", "x") == ["134", "134", "007", "007.0", "x"]
    assert items("1", "1.0", "1.5") == ["1", "1.0", "1.5"]


def test_a_run_goes_on_matching_the_floats_that_it_has(tmp_path):
    first = pa.table({"session": [1, 1, 2, 2], "item": ["7.0", "8.0", "7.0", "2.5"]})
    later = pa.table({"session": [3, 3], "item": ["8.0", "7"]})
    run = recsys.train("popular", first, log_options=NO_SPLITS, out=tmp_path / "run")["run"]
    dataset = prepared(tmp_path / "later", later, test=later, valid_fraction=0)

    for data in (later, dataset.path):
        assert recsys.evaluate(run, data)["unknown_targets"] == 0


def test_ties_keep_their_order_where_only_the_sessions_are_newest_first(read):
    rows = [f"s{n},{item},{T - 100 * n + (item == 'c')}" for n in range(3) for item in "abc"]

    assert list(items_of(read(table("session,item,ts", *rows))).values()) == [list("abc")] * 3


@pytest.mark.parametrize("options", [{}, {"time_col": "add_to_cart_order"}])
def test_positions_order_a_basket(read, options):
    log = table("order_id,item,add_to_cart_order", "1,b,2", "2,d,2", "1,a,1", "2,c,1")

    assert items_of(read(log, **options)) == {"1": ["a", "b"], "2": ["c", "d"]}
    with pytest.raises(InputError, match="--gap needs times"):
        read(log, gap="1h", **options)


@pytest.mark.parametrize("cell", ['["a1", "b2", "a1"]', "['a1', 'b2', 'a1']", "{a1,b2,a1}"])
def test_a_list_in_brackets_is_split(read, cell):
    assert items_of(read(pa.table({"session": ["s"], "item": [cell]}))) == {"s": ["a1", "b2", "a1"]}


@pytest.mark.parametrize(
    "ids",
    [
        ["red mug", "mug tree", "big red mug", "tree", "red tree house"],
        ["12|red|XL", "12|blue|S", "13|red|S", "14|red"],
    ],
)
def test_names_and_codes_are_no_lists(read, ids):
    assert items_of(read(pa.table({"session": ["s"] * len(ids), "item": ids}))) == {"s": ids}


def test_recsys_reads_its_own_lists_back_exactly(tmp_path):
    ids = [
        "=1+1",
        "'=1+1",
        "-1001",
        "+49",
        "-x",
        "@me",
        " pad ",
        "'q",
        "NULL",
        "17.0",
        "1.5",
        r"\N",
    ]
    log = pa.table({"user": [*ids, "-u"], "item": [*ids, "only"]})
    options = {"task": "collaborative", "keep": "placeholder", **NO_SPLITS}
    run = recsys.train("popular", log, log_options=options, out=tmp_path / "run")["run"]

    recsys.load(run).recommend_all(out := tmp_path / "lists.csv")

    with out.open(newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {cell for cell in cells if cell[0] in "=+-@"} == {"-1001", "+49"}
    back = users_in(prepared(tmp_path / "back", out, task="collaborative", **NO_SPLITS), "train")
    assert set(back) == {*ids, "-u"} and set(back["-u"]) == set(ids)


@needs_benchmarks
def test_a_real_shops_orders_need_no_option(tmp_path):
    summary = recsys.prepare(BENCHMARKS / "online-retail" / "events.parquet", tmp_path)

    assert summary["columns"]["session"] == "invoice_id"
    assert (summary["dropped"]["missing_value"], summary["dropped"]["return"]) == (0, 10_624)
