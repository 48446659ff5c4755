import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import recsys
from recsys import InputError
from recsys.data.times import parse_time
from tests.ingest.support import CLEAN, EXPECTED, TABLE, items_of
from tests.support import NO_SPLITS


@pytest.fixture
def parts(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "part-2.csv").write_text("session,item\na,first\n")
    (folder / "part-10.csv").write_text("Item;Session\nsecond;a\n")
    (folder / "part-11.csv").write_text("")
    (folder / "part-12.csv.gz").write_bytes(gzip.compress(b""))
    (folder / "manifest.json").write_text('{"entries": []}')
    (folder / "_SUCCESS").write_text("done")
    (folder / ".part-2.csv.crc").write_bytes(b"\x00\x01")
    return folder


def test_a_folder_a_glob_and_a_list_read_their_files_in_natural_order(read, parts):
    for log in (parts, parts / "*.csv", [parts / "part-2.csv", f"file://{parts}/part-1*.csv"]):
        assert items_of(read(log)) == {"a": ["first", "second"]}


def test_partitions_give_the_time_unless_the_files_have_one(read, tmp_path):
    days = ["2024-03-02", "2024-03-01"]
    log = pa.table({"session": ["a", "a"], "item": ["x", "y"], "date": days})
    pq.write_to_dataset(log, tmp_path / "dated", ["date"])
    assert read(tmp_path / "dated") == {"a": (["y", "x"], sorted(map(parse_time, days)))}

    pq.write_to_dataset(TABLE.append_column("date", [[*days, days[0]]]), tmp_path / "ts", ["date"])
    assert read(tmp_path / "ts") == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("session,item\na,x\na,x,y\n", r"part-3\.csv, line 3"),
        (CLEAN, r"Only one of .*part-2\.csv and .*part-3\.csv has a time column"),
    ],
)
def test_the_odd_file_of_a_folder_is_named(read, parts, text, message):
    (parts / "part-3.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(parts)


@pytest.mark.parametrize(
    ("name", "message"), [("gone.csv", "does not exist"), ("*.json", "matches no file")]
)
def test_nothing_there(read, parts, name, message):
    with pytest.raises(InputError, match=message):
        read(parts / name)


def test_a_dataset_within_the_logs_folder_is_not_read_as_a_log(read, parts):
    recsys.prepare(parts, parts / "prepared", **NO_SPLITS)
    with pytest.raises(InputError, match="holds a dataset"):
        read(parts)


def test_a_table_whose_files_hold_deleted_rows_is_refused(read, parts):
    (parts / "_delta_log").mkdir()
    with pytest.raises(InputError, match="holds a Delta table"):
        read(parts)


def test_a_folder_further_up_is_no_partition(read, tmp_path):
    (folder := tmp_path / "date=soon" / "logs").mkdir(parents=True)
    (folder / "log.csv").write_text("session,item\na,x\na,y\n")
    assert items_of(read(folder)) == {"a": ["x", "y"]}


def test_an_object_store(read, s3):
    store, root = fs.FileSystem.from_uri(s3("shop"))
    pq.write_table(TABLE[:2], f"{root}/date=2023-11-14/0.parquet", filesystem=store)
    with store.open_output_stream(f"{root}/date=2023-11-15/0.csv.gz") as file:
        file.write(b"session,item,ts\na,NA,1700000002\n")

    for place in ("shop", "shop/", "shop/date=2023-11-*/*"):
        assert read([s3(place)]) == EXPECTED
    with pytest.raises(InputError, match=r"^s3://\w+/gone does not exist"):
        read([s3("gone")])


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".zst", ".lz4"])
def test_text_in_a_store_is_decompressed_by_its_name(read, s3, suffix):
    store, path = fs.FileSystem.from_uri(address := s3(f"log.csv{suffix}"))
    with store.open_output_stream(path) as file:
        file.write(CLEAN.encode())
    assert read([address]) == EXPECTED


@pytest.mark.parametrize("new_writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_in_a_store(read, s3, new_writer):
    store, path = fs.FileSystem.from_uri(address := s3("log.arrow"))
    with store.open_output_stream(path) as file, new_writer(file, TABLE.schema) as writer:
        writer.write_table(TABLE)
    assert read([address]) == EXPECTED
