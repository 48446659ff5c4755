import bz2
import csv
import gzip
import io
import json
import os
import pickle
import re

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from recsys import InputError
from recsys.data.times import SECOND
from recsys.ingest.files.text import MAX_LINE
from tests.ingest.support import CLEAN, EXPECTED, TABLE, items_of
from tests.support import NO_SPLITS, prepared, sessions_in

JSON_LINES = "".join(json.dumps(row) + "\n" for row in TABLE.to_pylist())
NESTED = json.dumps({"session": "a", "events": TABLE.drop_columns("session").to_pylist()})
TEXTS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac": CLEAN.replace("\n", "\r"),
    "mixed-line-ends": CLEAN.replace("\n", "\r\n", 2),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    **{f"separator-{n}": CLEAN.replace(",", s) for n, s in enumerate([*";\t| \1", ", ", "::"])},
    "empty-rows": CLEAN + ",,\n\n  \n",
    "title": "Clicks in May,,\n\n" + CLEAN,
    "excel-hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "other-case": CLEAN.replace("session_id,item_id,timestamp", "SessionId,Item ID,TIME"),
    "joined": CLEAN.replace("a,NA", "session_id,item_id,timestamp\na,NA"),
    "quoted-tabs": '"' + CLEAN.replace(",", '"\t"').replace("\n", '"\n"')[:-1],
    "spark-quotes": re.sub(r"(\d)\n", r'\1,"a \\"b, c\\" d"\n', CLEAN.replace("stamp", "stamp,x")),
    "database-nulls": CLEAN + "a,\\N,1700000003\na,x,\\N\n",
    "json-lines": JSON_LINES,
    "json-keys-in-two-cases": JSON_LINES.replace("}", ', "url": 1, "URL": 2}'),
    "json-array": json.dumps(TABLE.to_pylist(), indent=2),
    "json-nested": NESTED,
}


@pytest.mark.parametrize("saved", TEXTS)
def test_ids_stay_text_and_seconds_stay_apart_however_the_file_was_saved(read, saved):
    assert read(TEXTS[saved]) == EXPECTED


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2)])
@pytest.mark.parametrize("text", [CLEAN, JSON_LINES], ids=["csv", "json"])
def test_compressed_text(read, text, suffix, module):
    assert read(module.compress(text.encode()), f"log.{suffix}") == EXPECTED


@pytest.mark.parametrize("writer", [pq.ParquetWriter, pa.ipc.new_file, pa.ipc.new_stream])
def test_parquet_and_arrow_files_are_known_by_their_content(read, writer):
    sink = io.BytesIO()
    with writer(sink, TABLE.schema) as opened:
        opened.write_table(TABLE)
    assert read(sink.getvalue(), "export") == EXPECTED


def test_parquet_named_gz_is_compressed_inside_or_outside(read):
    pq.write_table(TABLE, sink := io.BytesIO(), compression="gzip")
    for content in (sink.getvalue(), gzip.compress(sink.getvalue())):
        assert read(content, "log.parquet.gz") == EXPECTED


@pytest.mark.parametrize("before", [0, 200])
def test_stray_quotes_between_tabs_swallow_no_row(read, before):
    titles = ["plain"] * before + ['"Heroes', "plain", 'mix 12"', '"A" side']
    rows = "".join(f"a\t{n}\t{title}\n" for n, title in enumerate(titles))
    assert read(f"session\titem\ttitle\n{rows}")["a"][0] == [str(n) for n in range(len(titles))]


def test_json_values_may_change_their_type(read):
    rows = [{"session": 1, "item": 17.0}] * 20_000
    rows += [{"session": 2, "item": item} for item in ("abc", 17, None, "17.0", 2**60 + 1)]
    assert read("\n".join(map(json.dumps, rows)))["2"][0] == ["abc", "17", "17", str(2**60 + 1)]


def test_a_pandas_index_and_odd_columns(read):
    frame = TABLE.to_pandas().assign(extra=[{"a": 1}, "b", 2**70]).set_index("ts", drop=False)
    assert read(frame) == read(frame.drop(columns="ts")) == EXPECTED


@pytest.mark.parametrize("frame", [pa.table, pd.DataFrame, pl.DataFrame])
def test_frames(read, frame):
    times = pd.to_datetime(TABLE["ts"].to_numpy(), unit="s", utc=True).to_pydatetime().tolist()
    assert read(frame(TABLE.to_pydict() | {"ts": times})) == EXPECTED


def test_encodings(read):
    text = "session,item\na,café crème\na,{}\n"
    assert read(text.format("größe").encode("cp1252"))["a"][0] == ["café crème", "größe"]
    cyrillic = "session,item\na,чай\na,кофе\n".encode("cp1251")
    assert read(cyrillic, encoding="cp1251")["a"][0] == ["чай", "кофе"]


@settings(max_examples=12)
@given(
    st.lists(
        st.text("ab,;|\t\"'\\\n%?$é", min_size=1).filter(lambda s: s == s.strip()), min_size=2
    ),
    st.sampled_from(",;\t|"),
)
@example(['"; DROP TABLE log; --', "a,b;c|d"], ";")
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, items, separator):
    log = tmp_path_factory.mktemp("csv") / "log.csv"
    with log.open("w", newline="", encoding="utf-8") as file:
        rows = [("session", "item"), *(("s", item) for item in items)]
        csv.writer(file, delimiter=separator).writerows(rows)
    dataset = prepared(log.with_name("out"), log, **NO_SPLITS)
    assert items_of(sessions_in(dataset, "train")) == {"s": items}


def test_the_release_pickle_holds_sessions_and_times(read):
    found = read(pickle.dumps(([[5, 3], [1, 2, 1]], [[1.0, 2.0], [3, 4, 5]])), "test.txt")
    assert found["file1:1"] == (["5", "3"], [SECOND, 2 * SECOND])
    assert found["file1:2"][0] == ["1", "2", "1"]


def test_a_pickle_that_would_run_code_is_refused_unexecuted(read, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="only plain lists and numbers"):
        read(pickle.dumps(([[Call()]], [[1]])))
    assert not (tmp_path / "ran").exists()


BAD = {
    "wide": (CLEAN + "\na,x,1700000003,extra\n", r"log\.csv, line 6: .*more than 3 fields"),
    "narrow": (CLEAN + "a,x\n", r"log\.csv, line 5: .*fewer than 3 fields"),
    "after-a-break": (CLEAN + 'a,"x\ny",5\na,x,soon\n', "line 7: 'soon' is not a time"),
    "open-quote": (CLEAN + 'a,"x,1700000003\n', "line 5: a double quote is not closed"),
    "cut-json": (JSON_LINES + '\n{"session": "a", "it\n', "line 5: this is not a JSON object"),
    "long-id": (CLEAN + f"a,{'x' * 3000},5\n", "line 5: .* an id may have 2,048 bytes"),
    "long-line": (CLEAN + "x" * (MAX_LINE + 1), "line 5: a line may have 16 MB"),
    "rounded-id": (CLEAN + "a,4.00649E+12,5\n", "line 5: .* has lost digits"),
    "rounded-time": (CLEAN + "a,x,1.70925E+12\n", "line 5: .* has lost digits"),
    "half-floats": (TABLE.append_column("x", pa.nulls(3, pa.float16())), "Can't read the table"),
    "no-rows": ("session,item\n", "no rows"),
    "empty": ("", r"log\.csv is empty"),
    "cut-parquet": (b"PAR1 cut short", r"Can't read .*log\.csv"),
    "workbook": (b"PK\x03\x04", "not a complete .xlsx workbook"),
    "unnamed-gzip": (gzip.compress(CLEAN.encode()), r"must end in \.gz"),
    "pickled-text": (pickle.dumps(([["a"]], [[1]])), "not of two lists of lists of numbers"),
    "uneven-pickle": (pickle.dumps(([[1, 2]], [[1]])), "session 1: its lists differ in length"),
    "lazy-frame": (pl.LazyFrame({"session": [1]}), "LazyFrame.*Polars DataFrame"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_names_the_place_and_the_cause(read, case):
    with pytest.raises(InputError, match=BAD[case][1]):
        read(BAD[case][0])


def test_a_download_that_was_cut_short_is_refused(read):
    with pytest.raises(InputError, match=r"Can't read .*log\.gz"):
        read(gzip.compress(CLEAN.encode())[:-12], "log.gz")
