from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import recsys
from recsys import InputError
from recsys.data.times import SECOND, parse_duration, parse_time
from recsys.runs.run import Run
from tests.ingest.support import CLEAN, START
from tests.support import NO_SPLITS, prepared


def log_at(*times):
    return "session;item;time\n" + "".join(f"a;x{n};{time}\n" for n, time in enumerate(times))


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


@pytest.mark.parametrize("time", ["20240310", "202403102012", "20240310201205"])
def test_a_log_and_a_request_read_a_date_in_digits_alike(read, time):
    assert read(log_at(time, time))["a"][1] == [parse_time(time)] * 2
    assert parse_time(time) // parse_duration("1d") == 19_792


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
        ("13/02/2020 10:30", None, "2020-02-13T10:30:00Z"),
        ("2/13/20 9:05\u202fpm", None, "2020-02-13T21:05:00Z"),
        ("10-Mar-2024", None, "2024-03-10T00:00:00Z"),
        ("10MAR2024:12:05:00", None, "2024-03-10T12:05:00Z"),
        ("Sunday, March 10th, 2024 at 12:05 a.m.", None, "2024-03-10T00:05:00Z"),
        ("Sun Mar 10 2024 20:12:00 GMT+0100 (Central European Time)", None, "2024-03-10T19:12Z"),
        ("10/Sept/2024:20:12:00 -0700", None, "2024-09-11T03:12:00Z"),
        ("2024-03-10 8:12:00 PM", None, "2024-03-10T20:12:00Z"),
        ("45361,841667", None, "2024-03-10T20:12:00Z"),
        ("45361", "s", "1970-01-01T12:36:01Z"),
        ("20240310100005250", None, "2024-03-10T10:00:05.25Z"),
        ("20240310", None, "2024-03-10T00:00:00Z"),
        ("20240310100005", None, "2024-03-10T10:00:05Z"),
    ],
)
def test_other_forms_of_times(read, time, pattern, meant):
    assert read(log_at(time, time), time_format=pattern)["a"][1] == [parse_time(meant)] * 2


def test_a_date_and_a_time_of_day_in_two_columns(read):
    log = "session_id,item_id,date,time\na,x,2023-11-15,00:00:01\na,y,2023-11-14,22:13:20\n"
    assert read(log)["a"] == (["y", "x"], [START, START + 6401 * SECOND])
    assert read(log, time_col="date+time") == read(log)
    with pytest.raises(InputError, match="'000001' is not a time of day"):
        read(log.replace(":", ""))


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


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2020", "02/02/2020"], "may have the day or the month first.*--time-format"),
        (["13/02/2020", "02/13/2020"], "the day first in '13/02/2020' and the month first in"),
        (["24/03/10", "24/03/11"], "may have the day or the year first"),
        (["2024-12-03", "13/03/2024"], "may have swapped the day and the month"),
        (["1700000000", "soon"], "line 3: 'soon' is not a time.*--time-format"),
        (["1700000000", "inf"], "line 3: 'inf' is not a time"),
    ],
)
def test_what_a_column_does_not_settle_is_asked(read, times, message):
    with pytest.raises(InputError, match=message):
        read(log_at(*times))


def test_one_file_settles_day_and_month_for_its_folder_and_for_later_logs(read, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "1.csv").write_text(log_at("03/04/2024", "04/04/2024"))
    (folder / "2.csv").write_text(log_at("13/04/2024", "14/04/2024"))
    (later := tmp_path / "later.csv").write_text(log_at("01/05/2024", "02/05/2024"))

    assert read(folder)["a"][1][0] == parse_time("2024-04-03")
    settings = {"model.dim": 4, "train.epochs": 1}
    options = {"log_options": NO_SPLITS, "settings": settings}
    run = recsys.train("gng-ode", folder, out=tmp_path / "run", **options)["run"]
    child = recsys.train("gng-ode", later, init_from=run, out=tmp_path / "child", **options)
    assert recsys.evaluate(run, later)["examples"] == 1
    assert Run.open(Path(child["run"])).data.last_start == parse_time("2024-05-01")


@pytest.mark.parametrize(
    ("header", "row", "found"),
    [
        ("Zeitpunkt,signup_date", "14.03.2024 10:00,2020-01-01", "Zeitpunkt"),
        ("date,seen_at", "2024-03-14,2024-03-14 10:00:00", "seen_at"),
        ("order_date,order_time", "14-Mar-2024,10:00 AM", "order_date+order_time"),
        ("date,time_on_page", "2024-03-14,00:07:11", "date"),
        ("best_before", "2025-01-15", None),
        ("birth_date,price", "1990-01-01,45000", None),
    ],
)
def test_a_time_column_is_found_by_its_values(tmp_path, header, row, found):
    (log := tmp_path / "log.csv").write_text(f"session,item,{header}\na,x,{row}\na,y,{row}\n")

    assert recsys.prepare(log, tmp_path / "out", **NO_SPLITS)["columns"]["time"] == found


def test_numbers_that_are_unlikely_unix_times_are_pointed_out(read, caplog):
    read(CLEAN)
    assert not caplog.messages
    read(log_at(500, 900))
    assert "the times run from 1970" in caplog.text


def test_no_times_mean_row_order(read):
    log = pa.table({"session": [5, 5, 5], "item": [9, 2, 9]})
    assert read(log) == {"5": (["9", "2", "9"], [0, SECOND, 2 * SECOND])}


def test_equal_times_keep_row_order(read):
    items = [str(n * 7919 % 300_007) for n in range(300_000)]  # several of DuckDB's row groups
    assert (
        read("session,item,time\n" + "".join(f"a,{i},5\n" for i in items), keep="bot")["a"][0]
        == items
    )


@pytest.mark.parametrize(
    "items", [[17, None, 4], [17, None, "4"], [Decimal("17.000"), None, Decimal(4)]], ids=str
)
def test_pandas_columns_keep_their_ids(read, items):
    assert read(pd.DataFrame({"session": "a", "item": items}))["a"][0] == ["17", "4"]


def test_ids_that_a_float_has_rounded_are_refused(read):
    with pytest.raises(InputError, match=r"row 2: .* has lost digits"):
        read(pd.DataFrame({"session": "a", "item": [1, 2**60 + 1, None]}))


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
