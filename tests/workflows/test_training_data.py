"""The papers' datasets, and the cache of prepared logs."""

import hashlib
import os
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

import recsys
from recsys import InputError
from recsys.ingest.downloads import NAMED
from recsys.workflows.training_data import find_dataset
from tests.ingest.support import items_of
from tests.support import BENCHMARKS, NO_SPLITS, log_of, needs_benchmarks, sessions_in

GOWALLA = {
    "train.txt": "1,2\n2,3\n3,1\n1,3\n2,1\n",
    "train_timestamp.txt": "".join(f"{1.3e9 + n},{1.3e9 + n + 0.5}\n" for n in range(5)),
    "test.txt": "3,2,1\n",
    "test_timestamp.txt": "1400000000.0,1400000001.0,1400000002.0\n",
}


@pytest.fixture(autouse=True)
def own_runs_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RECSYS_RUNS", str(tmp_path / "runs"))


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A function that publishes a dataset's files on a local server, and returns their folder."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")

    def publish(name, contents):
        (folder := tmp_path / "site" / NAMED[name].folder).mkdir(parents=True)
        for file, content in contents.items():
            (folder / file).write_bytes(content)
        return folder

    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("RECSYS_MIRROR", f"http://127.0.0.1:{server.server_port}")
        yield publish
        server.shutdown()


@pytest.fixture
def gowalla(mirror, monkeypatch):
    """Synthetic files in the layout of the authors'."""
    contents = {file: text.encode() for file, text in GOWALLA.items()}
    blobs = {f: hashlib.sha1(b"blob %d\0%b" % (len(c), c)).hexdigest() for f, c in contents.items()}
    monkeypatch.setitem(NAMED, "gowalla", replace(NAMED["gowalla"], files=blobs))
    return mirror("gowalla", contents)


def test_a_named_dataset_is_downloaded_once_and_keeps_the_authors_test_split(gowalla, tmp_path):
    result = recsys.train("recent", "gowalla")
    assert result["test_counts"]["examples"] == 2

    for file in gowalla.iterdir():
        file.unlink()
    summary = recsys.prepare("gowalla", tmp_path / "out")
    assert [split["sessions"] for split in summary["splits"].values()] == [4, 1, 1]
    assert summary["time_range"] == ["2011-03-13T07:06:40Z", "2014-05-13T16:53:22Z"]


def test_a_file_that_is_not_the_authors_is_not_kept(gowalla, tmp_path):
    (gowalla / "test.txt").write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match=r"test\.txt did not give the authors' file"):
        recsys.prepare("gowalla", tmp_path / "out")
    kept = {path.name for path in (tmp_path / "runs/.downloads/gowalla").iterdir()}
    assert kept == {"train.txt", "train_timestamp.txt"}


def test_offline_the_message_says_what_to_put_where(gowalla, tmp_path):
    folder = tmp_path / "runs/.downloads/gowalla"
    aside = gowalla.rename(tmp_path / "aside")
    with pytest.raises(InputError) as error:
        recsys.prepare("gowalla", tmp_path / "out")
    address = f"{os.environ['RECSYS_MIRROR']}/{NAMED['gowalla'].folder}"
    assert str(folder) in str(error.value)
    assert all(f"{address}/{file}" in str(error.value) for file in GOWALLA)

    aside.replace(folder)
    assert recsys.prepare("gowalla", tmp_path / "out")["rows"] == 13


@needs_benchmarks
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("amazon-beauty", (22_363, 12_101, 153_776)),
        ("amazon-health", (38_609, 18_534, 269_137)),
        ("amazon-cell-phones", (27_879, 10_429, 138_681)),
        ("amazon-office", (4_905, 2_420, 43_448)),
    ],
)
def test_the_authors_amazon_files_give_the_papers_counts(mirror, tmp_path, name, counts):
    mirror(name, {file: (BENCHMARKS / "amazon" / file).read_bytes() for file in NAMED[name].files})
    summary = recsys.prepare(name, tmp_path / "out")
    examples = [split["examples"] for split in summary["splits"].values()]
    assert (summary["users"], summary["items"], *examples) == (*counts, counts[0], counts[0])


def test_the_cache_follows_the_content_and_the_options(tmp_path):
    def cached(log, **options):
        return find_dataset(log, NO_SPLITS | options, ["session"])

    (log := tmp_path / "log.csv").write_text("session,item\ns,a\ns,b\n")
    first, stat = cached(log), log.stat()
    written = (first.path / "manifest.json").stat()
    log = log.rename(tmp_path / "moved.csv")
    assert cached(log).path == first.path
    assert (first.path / "manifest.json").stat().st_ino == written.st_ino
    assert cached(log, drop_repeats=True).path != first.path

    log.write_text("session,item\ns,a\ns,c\n")
    os.utime(log, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert items_of(sessions_in(cached(log), "train")) == {"s": ["a", "c"]}
    assert cached(log_of("ab")).path == cached(log_of("ab")).path != cached(log_of("ac")).path


def test_a_dataset_takes_no_options_of_a_log(dataset):
    with pytest.raises(InputError, match="--gap is for a log"):
        recsys.train("recent", dataset.path, log_options={"gap": "1h"})
