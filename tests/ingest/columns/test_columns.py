import gzip
import json

import pyarrow as pa
import pytest

import recsys
from recsys import InputError
from tests.ingest.support import CLEAN, EXPECTED, items_of
from tests.support import NO_SPLITS

ROWS = CLEAN.partition("\n")[2]


@pytest.mark.parametrize("header", ["", "visit,article,seen\n"])
def test_columns_by_position_with_or_without_a_header(read, header):
    assert read(header + ROWS, session_col=1, item_col=2, time_col="3") == EXPECTED


def test_columns_by_name_in_any_case(read):
    options = {"session_col": "VISIT", "item_col": "article", "time_col": "seen at"}
    assert read("visit,Article,seen_at\n" + ROWS, **options) == EXPECTED


def test_sessions_that_are_numbered_for_each_user(read):
    log = "user,visit,item\nann,1,a\nbob,1,b\nann,1,c\nbob,1,d\n"
    found = read(log * 2, session_col="user+visit")
    assert items_of(found) == {"ann/1": list("acac"), "bob/1": list("bdbd")}


@pytest.mark.parametrize("place", [0, 2])
def test_a_row_whose_values_are_like_names_is_no_header(read, place):
    rows = [f"u\t2009-05-04T20:00:0{n}Z\tm{n}\tBand\tt\tSong\n" for n in range(4)]
    rows[place] = rows[place].replace("Band", "Action").replace("Song", "Time")
    assert read("".join(rows), format="lastfm")["u#1"][0] == ["m0", "m1", "m2", "m3"]


def test_a_time_column_that_may_have_been_overlooked_is_pointed_out(read, caplog):
    read("session,item\na,x\na,y\n")
    assert not caplog.messages
    read("session,item,seen\na,x,2\na,y,1\n")
    assert "If one of 'seen' is the time" in caplog.text


def test_odd_characters_are_never_code(read, tmp_path):
    odd, ids = "s\"'; DROP TABLE log; -- $1 ?", ["'x'", 'y,"z"']
    (tmp_path / "it's1.csv").write_text("not,this\n")
    text = '"s""\'; DROP TABLE log; -- $1 ?",item\n#a,\'x\'\n#a,"y,""z"""\n'
    table = pa.table({odd: ["#a"] * 2, "item": ids})
    for log in (text, table, "\n".join(map(json.dumps, table.to_pylist()))):
        assert items_of(read(log, "it's[1].csv", session_col=odd)) == {"#a": ids}


REVIEWS = [
    {"reviewerID": "u", "asin": item, "reviewTime": "01 2, 2014", "unixReviewTime": 1388620800}
    for item in ("0001", "0002")
]
LAYOUTS = {
    "lastfm": (
        'u\t2009-05-04T23:08:57Z\tm1\t"Heroes\t\t12" mix\nu\t2009-05-04T21:00:00Z\tm2\tB\t\tb\n'
        "u\t2009-05-04T20:00:00Z\t\tUnknown\t\tc\n",
        {"format": "lastfm"},
        {"user": "user", "item": "artist id", "time": "time"},
    ),
    "reviews": (
        "\n".join(map(json.dumps, REVIEWS)),
        {"format": "amazon-reviews"},
        {"user": "reviewerID", "item": "asin", "time": "unixReviewTime"},
    ),
    "recbole": (
        "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"
        "1\t2\t3\t881250949\n1\t4\t3\t881250950\n",
        {},
        {"user": "user_id:token", "item": "item_id:token", "time": "timestamp:float"},
    ),
    "session-rec": (
        "UserId\tSessionId\tItemId\tTime\tDate\n1\t2\t3\t1390000000\tx\n1\t2\t4\t1390000001\tx\n",
        {},
        {"session": "SessionId", "item": "ItemId", "time": "Time"},
    ),
    "header-over-position": (
        "userId,movieId,rating,timestamp\n1,2,3.5,1112486027\n1,29,3.5,1112484676\n",
        {"format": "amazon-ratings"},
        {"user": "userId", "item": "movieId", "time": "timestamp"},
    ),
}


@pytest.mark.parametrize("case", LAYOUTS)
def test_known_layouts(tmp_path, case):
    text, options, columns = LAYOUTS[case]
    (log := tmp_path / "log.gz").write_bytes(gzip.compress(text.encode()))
    summary = recsys.prepare(log, tmp_path / "out", **options, **NO_SPLITS)
    assert (summary["columns"], summary["kept"], summary["items"]) == (columns, 2, 2)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("visit,item\na,x\n", {}, r"no session column.*'visit', 'item'.*--session-col"),
        (CLEAN, {"item_col": "sku"}, "no column 'sku'.*'session_id', 'item_id', 'timestamp'"),
        (CLEAN, {"item_col": 0}, "no column '0'.*position from 1"),
        (
            "session,item,sku\na,x,1\n",
            {},
            r"several possible .*\(item, sku\).*--item-col",
        ),
        (ROWS, {}, "no known header, and its first row is: 'a', '007'.*--format"),
        ("session,item\na,\na,\n", {}, "no value in its item column, 'item'"),
        (CLEAN, {"item_col": "session_id"}, "two roles"),
        (CLEAN, {"format": "yoochose"}, "yoochoose"),
        (CLEAN, {"item_column": "x"}, "item_col"),
        ("session,item\na,x\n", {"gap": "1h"}, "--gap needs times"),
    ],
)
def test_a_column_that_is_not_found_names_the_option(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)
