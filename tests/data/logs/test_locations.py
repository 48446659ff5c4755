import gzip
import os
import shutil
import socket
import subprocess
import time
from urllib.request import urlopen

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import recsys
from recsys import InputError
from recsys.data.times import parse_time
from tests.data.logs.support import CLEAN, EXPECTED, TABLE, items_of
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
    ("name", "message"), [("gone.csv", "does not exist"), ("*.json", "no folder or pattern")]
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


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """The query of an address on a MinIO server, and its file system."""
    if not shutil.which("minio"):
        pytest.skip("minio is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    for key in ("MINIO_ROOT_USER", "AWS_ACCESS_KEY_ID"):
        monkeypatch.setenv(key, "testkey")
    for key in ("MINIO_ROOT_PASSWORD", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(key, "testsecret")
    quiet = {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "HOME": str(tmp_path)}
    command = ["minio", "server", "--quiet", "--address", address, tmp_path / "minio"]
    with subprocess.Popen(command, env=os.environ | quiet) as server:
        try:
            for _ in range(300):
                try:
                    urlopen(f"http://{address}/minio/health/cluster").close()
                    break
                except OSError:
                    time.sleep(0.1)
            query = f"?endpoint_override={address}&scheme=http&region=us-east-1"
            yield query, fs.FileSystem.from_uri(f"s3://logs{query}&allow_bucket_creation=true")[0]
        finally:
            server.kill()


def test_an_object_store(read, s3):
    query, store = s3
    store.create_dir("logs")
    pq.write_table(TABLE[:2], "logs/shop/date=2023-11-14/0.parquet", filesystem=store)
    with store.open_output_stream("logs/shop/date=2023-11-15/0.csv.gz") as file:
        file.write(b"session,item,ts\na,NA,1700000002\n")

    for place in ("shop", "shop/", "shop/date=2023-11-*/*"):
        assert read([f"s3://logs/{place}{query}"]) == EXPECTED
    with pytest.raises(InputError, match=r"^s3://logs/gone does not exist"):
        read([f"s3://logs/gone{query}"])
