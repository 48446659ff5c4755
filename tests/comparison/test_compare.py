import os
import re
import shutil
import subprocess

import pytest

import recsys
from recsys import InputError
from recsys.comparison.page import Point, plot
from recsys.data.synthetic import shop
from tests.servers import need
from tests.support import NO_SPLITS, log_of_users, prepared, train

ODD = "<script>document.title=1<|script> & 5%_[x]"


@pytest.fixture(scope="module")
def runs(dataset, trained, tmp_path_factory):
    """Two seeds of one model, a shorter one with an odd name, and a baseline."""
    folder = tmp_path_factory.mktemp("runs")
    return [
        trained,
        train(dataset, folder / "other", {"train.seed": 1, "train.checkpoint_every": 9}),
        train(dataset, folder / ODD, {"train.max_steps": 1}),
        recsys.train("popular", dataset.path, out=folder / "pop" / "seed-0", progress=False),
    ]


def folders(runs):
    return [run["run"] for run in runs]


def test_the_figures_are_those_of_the_runs(runs):
    result = recsys.compare(folders([*runs, runs[0]]))

    groups = {each["name"]: each for each in result["groups"]}
    assert groups.keys() == {"gng-ode", ODD, "pop"} and groups["gng-ode"]["seeds"] == [0, 1]
    assert (result["examples"], result["sessions"]) == (runs[0]["test_counts"]["examples"], 80)
    for name, own in (("gng-ode", runs[:2]), (ODD, runs[2:3]), ("pop", runs[3:])):
        group = groups[name]

        def mean(metric, own=own):
            return pytest.approx(sum(run["test"][metric] for run in own) / len(own))

        for metric, figures in group["metrics"].items():
            assert (
                figures["low"] <= figures["mean"] == mean(metric)
                and figures["mean"] <= figures["high"]
            )
        assert group["by"]["target"] == {
            kind: mean(f"{kind}/ndcg@20") for kind in ("repeat", "new")
        }
        for by, shares in result["shares"].items():
            assert sum(share * group["by"][by][k] for k, share in shares.items()) == mean("ndcg@20")
    best, *_, worst = result["groups"]
    assert best["name"] == result["best"] and best["against_best"] is None
    assert worst["name"] == "pop" and worst["against_best"]["significant"]
    assert worst["against_best"]["high"] < 0


def test_users_metrics_are_means_over_users_with_several_targets(tmp_path):
    data = prepared(tmp_path / "data", shop(400), task="collaborative", split="time")
    runs = [recsys.train(name, data.path, out=tmp_path / name) for name in ("ease", "popular")]

    for group, run in zip(recsys.compare(folders(runs))["groups"], runs, strict=True):
        assert {k: v["mean"] for k, v in group["metrics"].items()} == pytest.approx(
            {k: run["test"][k] for k in group["metrics"]}
        )


def test_other_test_data_is_refused_until_a_log_is_given(trained, users_trained, tmp_path):
    today = train(prepared(tmp_path / "data", shop(400, seed=1)), tmp_path / "today")
    both, log = folders([trained, today]), shop(100, seed=2)
    with pytest.raises(InputError, match=r"tested on different data.*--data LOG"):
        recsys.compare(both)
    with pytest.raises(InputError, match="is a session run"):
        recsys.compare(folders([trained, users_trained]))

    result = recsys.compare(both, log, html=tmp_path / "report.html")

    groups = result["groups"]
    assert (
        len(groups) == 2 == sum("too high" in each for each in result["warnings"])
    )  # It is no later.
    assert "scores may be too high" in (tmp_path / "report.html").read_text()
    for group in groups:
        scored = recsys.evaluate(group["runs"][0], log)["metrics"]
        assert group["metrics"]["mrr@20"]["mean"] == pytest.approx(scored["mrr@20"])


def test_users_are_compared_on_what_is_new_to_both_runs(tmp_path):
    for name, items in (("old", "abcd"), ("new", "abcde")):
        data = prepared(
            tmp_path / f"{name}-data", log_of_users(ann=items, bob="fgeba"), task="collaborative"
        )
        recsys.train("popular", data.path, out=tmp_path / name)

    assert (
        recsys.compare([tmp_path / "old", tmp_path / "new"], log_of_users(ann="ef"))["examples"]
        == 1
    )


def test_every_format_keeps_a_name_as_text(runs, cli):
    def printed(*options):
        outcome = cli("compare", *folders(runs), *options)
        assert outcome.status == 0
        return outcome.out

    assert "<script>" in printed()
    assert r"| \<script\>document.title=1\<\|script\> \& 5%\_\[x\] | 1 |" in printed("--markdown")
    assert r"script\textgreater{} \& 5\%\_{[}x] & 1 &" in printed("--latex")
    assert cli("compare", *folders(runs), "--latex", "--json").status == 2


def test_the_report_renders_in_chromium_and_replaces_only_a_report(runs, tmp_path):
    shutil.copytree(runs[2]["run"], alert := tmp_path / "<script>")
    for _ in range(2):
        recsys.compare([*folders(runs), alert], html=(page := tmp_path / "report.html"))
    (tmp_path / "notes.html").write_text("mine")
    with pytest.raises(InputError, match="is not a report"):
        recsys.compare(folders(runs), html=tmp_path / "notes.html")

    need("chromium")
    quiet = ("background-networking", "component-update", "sync", "gpu", "quic")
    options = [f"--disable-{each}" for each in quiet] + ["--no-sandbox"] * (os.geteuid() == 0)
    options += ["--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.check_output(["chromium", *options, "--dump-dom", page.as_uri()], text=True)
    assert "<script" not in dom and "<title>recsys comparison</title>" in dom
    assert "<td>&lt;script&gt;</td>" in dom and "<li>&lt;script&gt;</li>" in dom
    assert (dom.count("<table>"), dom.partition("</svg>")[0].count("<circle")) == (5, 4)
    assert not re.search("src=|href=|url\\(", dom)


def test_no_run_is_scored_on_what_it_trained_on(users_trained, users_dataset, tmp_path):
    everything = prepared(tmp_path / "data", shop(400), task="collaborative", **NO_SPLITS)
    informed = train(everything, tmp_path / "informed")

    with pytest.raises(InputError, match="in the data of one of the runs"):
        recsys.compare(folders([users_trained, informed]), users_dataset.path)


def test_a_label_that_would_cover_a_neighbour_stands_on_the_left():
    points = [Point(name, name, time, 1, 2, 3) for name, time in (("a", 99), ("b", 100), ("c", 1))]
    anchors = re.findall(r'"(\w+)">([abc])</text>', "".join(plot(points)))
    assert anchors == [("end", "a"), ("start", "b"), ("start", "c")]
