from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from recsys import InputError
from recsys.data.times import SECOND, parse_time
from tests.data.logs.support import CLEAN, START
from tests.support import NO_SPLITS, prepared


def log_at(*times):
    return "session;item;time\n" + "".join(f"a;x;{time}\n" for time in times)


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
    assert read(log_at(*times))["a"][1] == expected
    assert list(map(parse_time, times)) == expected


@pytest.mark.parametrize(
    ("time", "pattern", "meant"),
    [
        ("2023-11-14", None, "2023-11-14T00:00:00Z"),
        ("2023-11-14 22:13:20.000000 UTC", None, "2023-11-14T22:13:20Z"),
        ("2023-11-14 22:13:20.000 -0800", None, "2023-11-15T06:13:20Z"),
        ("2023-11-14 22:13:20.000 Z", None, "2023-11-14T22:13:20Z"),
        ("1700000000,5", None, "2023-11-14T22:13:20.5Z"),
        ("01/02/2020 10:30", "%d/%m/%Y %H:%M", "2020-02-01T10:30:00Z"),
        ("01/02/2020 10:30", "%m/%d/%Y %H:%M", "2020-01-02T10:30:00Z"),
        ("20200201", "%Y%m%d", "2020-02-01T00:00:00Z"),
        ("1500", "ms", "1970-01-01T00:00:01.5Z"),
    ],
)
def test_other_forms_of_times(read, time, pattern, meant):
    assert read(log_at(time, time), time_format=pattern)["a"][1] == [parse_time(meant)] * 2


def test_a_date_and_a_time_of_day_in_two_columns(read):
    log = "session,item,date,time\na,x,2023-11-15,00:00:01\na,y,2023-11-14,22:13:20\n"
    with pytest.raises(InputError, match=r"--time-col date\+time"):
        read(log)
    assert read(log, time_col="date+time")["a"] == (["y", "x"], [START, START + 6401 * SECOND])
    with pytest.raises(InputError, match="'000001' is not a time of day"):
        read(log.replace(":", ""), time_col="date+time")


def test_dates_that_may_hide_a_finer_time_are_pointed_out(read, caplog):
    read("session,item,date,seen\na,x,2024-03-01,2\na,y,2024-03-01,1\n")
    assert "'date' has only dates" in caplog.text and "'seen' is the time" in caplog.text


@pytest.mark.parametrize("since", ["2024", 20240310])
def test_a_bound_that_may_be_a_date_or_a_number_is_refused(read, since):
    with pytest.raises(InputError, match="may be a date or Unix time"):
        read(CLEAN, since=since)


def test_a_time_too_large_to_subtract_is_refused(read):
    with pytest.raises(InputError, match="'-9000000000000' is not a time"):
        read(log_at(-9 * 10**12, 9 * 10**12), time_format="s", session_col=1, gap="1h")


@pytest.mark.parametrize("time", ["01/02/2020", "13/02/2020 10:00", "01-02-20", "soon", "inf"])
def test_day_and_month_are_never_guessed(read, time):
    with pytest.raises(InputError, match=f"line 5: '{time}' is not a time.*--time-format"):
        read(f"{CLEAN}a,x,{time}\n")


@pytest.mark.parametrize(("time", "year"), [("45361.42", "1970"), ("20240310100005", "2611")])
def test_numbers_that_are_unlikely_unix_times_are_pointed_out(read, caplog, time, year):
    read(CLEAN)
    assert not caplog.messages
    read(log_at(time, time))
    assert f"the times run from {year}" in caplog.text


def test_no_times_mean_row_order(read):
    log = pa.table({"session": [5, 5, 5], "item": [9, 2, 9]})
    assert read(log) == {"5": (["9", "2", "9"], [0, SECOND, 2 * SECOND])}


def test_equal_times_keep_row_order(read):
    items = [str(n * 7919 % 300_007) for n in range(300_000)]  # several of DuckDB's row groups
    assert read("session,item,time\n" + "".join(f"a,{i},5\n" for i in items))["a"][0] == items


@pytest.mark.parametrize(
    "items", [[17, None, 4], [17, None, "4"], [Decimal("17.000"), None, Decimal(4)]], ids=str
)
def test_pandas_columns_keep_their_ids(read, items):
    assert read(pd.DataFrame({"session": "a", "item": items}))["a"][0] == ["17", "4"]


def test_ids_that_a_float_has_rounded_are_refused(read):
    with pytest.raises(InputError, match=r"row 2: .* has lost digits"):
        read(pd.DataFrame({"session": "a", "item": [1, 2**60 + 1, None]}))


def test_an_item_in_two_spellings_is_pointed_out(read, caplog):
    assert read("session,item\na,134\na,134.0\n")["a"][0] == ["134", "134.0"]
    assert "'134' and '134.0' are two items" in caplog.text


def test_a_session_that_may_mean_none_is_kept_and_pointed_out(read, caplog):
    assert list(read("session,item\nNULL,x\nNULL,y\n")) == ["NULL"]
    assert "form one session, 'NULL'" in caplog.text


def test_test_rows_that_also_train_are_pointed_out(tmp_path, caplog):
    log = pa.table({"session": [1, 1], "item": [1, 2], "time": [START, START + 1]})
    prepared(tmp_path, log, test=log, valid_fraction=0)
    assert "2 rows of the test log are in the training log too" in caplog.text


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_frames_times_may_have_any_unit_and_zone(unit, zone, tmp_path):
    times = pa.array([START, START + SECOND], pa.timestamp("us", zone)).cast(
        pa.timestamp(unit, zone)
    )
    log = pa.table({"session": ["a", "a"], "item": ["x", "y"], "time": times})

    dataset = prepared(tmp_path, log, **NO_SPLITS)

    assert dataset.manifest.splits["train"].times == (START, START + SECOND)
