"""The CronJob's command on real days, with all paths in an object store. It prints its figures."""

import json

import pandas as pd
import pyarrow as pa
import pytest

import recsys
from recsys.recommender.export_folder import list_exports
from recsys.storage import files
from recsys.storage.parquet import write_table
from tests.retraining.days import QUIET, exchanged, shuffled
from tests.support import BENCHMARKS, needs_benchmarks


def yoochoose_days():
    log = pd.concat(map(pd.read_table, sorted((BENCHMARKS / "yoochoose").glob("*.txt"))))
    days = log.groupby(log["Time"] // 86_400)
    return [pa.Table.from_pandas(day, preserve_index=False) for _, day in days]


@pytest.mark.slow
@needs_benchmarks
def test_three_days_are_published_and_a_shuffled_one_is_refused(s3, cli, monkeypatch, capsys):
    monkeypatch.setenv("RECSYS_RUNS", s3("runs"))
    days, exports = yoochoose_days(), files.storage_path(s3("exports"))

    def upload(number, day):
        write_table(files.storage_path(s3(f"logs/day-{number}.parquet")), day)

    def retrain(number, day):
        upload(number, day)
        outcome = cli("retrain", exports, "--data", s3("logs"), "--device", "cpu", "--json")
        result = json.loads(outcome.out)
        with capsys.disabled():
            print(f"\nDay {number}: {result['reason']} {result['check']} {result['warnings']}")
        return outcome.status, result["outcome"]

    upload(1, days[0])
    upload(2, days[1])
    first = recsys.train("gng-ode", s3("logs"), **QUIET)
    recsys.export(first["run"], s3("exports/first"))

    for number in (3, 4, 5):
        assert retrain(number, days[number - 1]) == (0, "published")
    assert retrain(5, days[4]) == (0, "nothing_new")
    published = list_exports(exports)
    assert retrain(6, exchanged(days[5], "ItemId")) == (3, "suspect")
    assert retrain(6, shuffled(days[5], "ItemId")) == (3, "suspect")
    assert list_exports(exports) == published and len(published) == 4
    assert retrain(7, days[6]) == (0, "published")
    assert recsys.load(str(list_exports(exports)[0])).recommend(["214716935"])["items"]
