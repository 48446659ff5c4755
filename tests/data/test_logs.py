import gzip
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys import InputError
from recsys.data.times import SECOND, parse_times
from tests.support import prepared, sessions_in

CLEAN = "session_id,item_id,timestamp\na,007,1700000001\na,7,1700000000\na,NA,1700000002\n"
START = 1_700_000_000 * SECOND
EXPECTED = {"a": (["7", "007", "NA"], [START, START + SECOND, START + 2 * SECOND])}


@pytest.fixture
def read(tmp_path):
    def read(log, name="log.csv", **options):
        if isinstance(log, str | bytes):
            (tmp_path / name).write_bytes(log.encode() if isinstance(log, str) else log)
            log = tmp_path / name
        dataset = prepared(tmp_path / "out", log, valid_fraction=0, test_fraction=0, **options)
        return sessions_in(dataset, "train")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN + ",,\n\n",
        CLEAN.replace("session_id,item_id,timestamp", "SessionId,Item ID,TIME"),
    ],
)
def test_ids_stay_text_and_seconds_stay_apart_however_the_file_was_saved(read, text):
    assert read(text) == EXPECTED


def test_gzip(read):
    assert read(gzip.compress(CLEAN.encode()), "log.csv.gz") == EXPECTED


@pytest.mark.parametrize("frame", [pa.table, pd.DataFrame, pl.DataFrame])
def test_frames(read, frame):
    times = [datetime.fromtimestamp(1_700_000_000 + n, UTC) for n in (1, 0, 2)]
    assert read(frame({"session": ["a"] * 3, "item": ["007", "7", "NA"], "ts": times})) == EXPECTED


def test_parquet_with_numbers_for_ids_and_no_times(read, tmp_path):
    pq.write_table(pa.table({"session": [5, 5, 5], "item": [9, 2, 9]}), tmp_path / "log.parquet")
    assert read(tmp_path / "log.parquet") == {"5": (["9", "2", "9"], [0, SECOND, 2 * SECOND])}


@pytest.mark.parametrize(
    "times",
    [
        ("1700000000", "1700000001.5"),
        ("1700000000000", "1700000001500"),
        ("1700000000000000", "1700000001500000"),
        ("1700000000000000000", "1700000001500000000"),
        ("2023-11-14 22:13:20", "2023-11-14T22:13:21.5Z"),
        ("2023-11-14T23:13:20+01:00", "2023-11-14T17:13:21.500-05:00"),
    ],
)
def test_a_log_and_a_request_read_times_alike(read, times):
    expected = [START, START + 3 * SECOND // 2]
    assert read(f"session,item,time\na,x,{times[0]}\na,y,{times[1]}\n")["a"][1] == expected
    assert parse_times(times).tolist() == expected


@pytest.mark.parametrize(
    ("time", "warning"), [("45361.42", "1970"), ("20240310100005", "2611"), ("1700000000", None)]
)
def test_numbers_that_are_unlikely_unix_times_are_pointed_out(cli, tmp_path, time, warning):
    (tmp_path / "log.csv").write_text("session,item,time\n" + f"a,x,{time}\n" * 2)
    options = ("--out", tmp_path / "out", "--valid-fraction", 0, "--test-fraction", 0)
    outcome = cli("prepare", tmp_path / "log.csv", *options)
    assert outcome.status == 0
    assert f"around the year {warning}" in outcome.err if warning else not outcome.err


def test_a_time_column_that_may_have_been_overlooked_is_pointed_out(read, caplog):
    read("session,item\na,x\na,y\n")
    assert not caplog.messages
    read("session,item,seen\na,x,2\na,y,1\n")
    assert "If one of 'seen' is the time" in caplog.text


@pytest.mark.parametrize("items", [[17, None, 4], [17, None, "4"]], ids=["floats", "objects"])
def test_pandas_columns_keep_their_ids(read, items):
    assert read(pd.DataFrame({"session": "a", "item": items}))["a"][0] == ["17", "4"]


def test_a_session_that_may_mean_none_is_kept_and_pointed_out(read, caplog):
    assert list(read("session,item\nNULL,x\nNULL,y\n")) == ["NULL"]
    assert "form one session, 'NULL'" in caplog.text


def test_test_rows_that_also_train_are_pointed_out(tmp_path, caplog):
    log = pa.table({"session": [1, 1], "item": [1, 2], "time": [START, START + 1]})
    prepared(tmp_path, log, test=log, valid_fraction=0)
    assert "2 rows of the test log are in the training log too" in caplog.text


def test_equal_times_keep_row_order(read):
    assert read("session,item,time\na,z,5\na,b,5\na,m,5\n")["a"][0] == ["z", "b", "m"]


def test_odd_characters_are_never_code(read, tmp_path):
    (tmp_path / "it's1.csv").write_text("not,this\n")
    text = '"s""; DROP TABLE log; --",item\n#a,\'x\'\n#a,"y,""z"""\n'
    found = read(text, "it's[1].csv", session_col='s"; DROP TABLE log; --')
    assert found["#a"][0] == ["'x'", 'y,"z"']


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("visit,item\na,x\n", {}, r"no session column.*'visit', 'item'.*--session-col"),
        (CLEAN, {"item_col": "sku"}, "no column 'sku'"),
        ("session,item,sku\na,x,1\n", {}, r"several possible item columns \(item, sku\)"),
        (CLEAN + "a,x,1700000003,extra\n", {}, "line 5"),
        (CLEAN + "a,x,01/02/20\n", {}, "row 4: '01/02/20' is not a time"),
        (CLEAN + "a,x,soon\n", {}, "'soon' is not a time"),
        (CLEAN + "a,x,inf\n", {}, "'inf' is not a time"),
        (CLEAN.replace("\n", "\r\n", 2), {}, "mixes kinds of line ends"),
        ("session,item\na,\na,\n", {}, "no value in its column 'item'"),
        ("Clicks in May\n" + CLEAN, {}, "first row is the header"),
        (CLEAN, {"item_col": "session_id"}, "two roles"),
        (pa.table({"session": [1], "item": [[1, 2]]}), {}, "'item' of the table has lists"),
        (pl.LazyFrame({"session": [1]}), {}, "LazyFrame.*Polars DataFrame"),
        ("session,item\n", {}, "train split is empty"),
        ("", {}, "log.csv"),
    ],
)
def test_bad_logs_name_the_cause(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_a_damaged_parquet_file_is_named(read):
    with pytest.raises(InputError, match=r"Can't read .*log\.parquet"):
        read(b"PAR1 cut short", "log.parquet")
