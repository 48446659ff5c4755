import pyarrow as pa
import pytest

import recsys
from recsys.data.synthetic import shop
from recsys.models.session.gng_ode import literal
from recsys.settings.resolve import resolve
from recsys.workflows.bench import reference_settings
from tests.support import NO_SPLITS, SMALL, prepared, train


def sessions_at(*spans):
    """A session of two clicks for each pair of seconds."""
    rows = [
        (f"s{a}-{b}", item, 1_700_000_000 + t) for a, b in spans for item, t in (("x", a), ("y", b))
    ]
    return pa.table(list(zip(*rows, strict=True)), names=["session", "item", "time"])


def test_warnings_are_in_the_result_without_progress_and_when_the_run_is_repeated(tmp_path):
    def run(out, **settings):
        options = {"test": shop(100)[-50:], "progress": False, "settings": SMALL | settings}
        return recsys.train("gng-ode", shop(100), out=tmp_path / out, **options)["warnings"]

    first = run("first", **{"model.layers": 2})
    leak = "50 rows of the test log are in the training log too."

    assert leak in first and any("model.layers has no effect" in each for each in first)
    assert run("first", **{"model.layers": 2}) == first
    assert leak in run("on the cached dataset")


def test_an_experiment_repeats_the_warnings_of_a_prepared_dataset(tmp_path):
    [leak] = recsys.prepare(shop(100), tmp_path / "data", test=shop(100)[-50:])["warnings"]
    (file := tmp_path / "experiment.yaml").write_text("runs: [recent, popular]")

    assert leak in recsys.experiment(file, tmp_path / "data", out=tmp_path / "out")["warnings"]


def test_only_real_overlap_draws_a_warning_or_the_scored_model(tmp_path):
    day = sessions_at(*((n, n + 5) for n in range(0, 900, 10)), (950, 1200))
    run = recsys.train("recent", day, out=tmp_path, progress=False)["run"]

    def warnings(*spans):
        return recsys.evaluate(run, sessions_at(*spans), progress=False)["warnings"]

    assert warnings((1000, 1010), (940, 1300)) == []  # later by its start, and by its end
    for held_out in ((880, 885), (950, 1200)):
        [warning] = warnings(held_out)
        assert "the model from before it caught up is scored" in warning
    assert "1 sessions from the time of the training data" in warnings((10, 15))[-1]
    assert warnings((10, 15), (2000, 2010)) == [
        "1 examples overlap the training data of the run, and are left out."
    ]


def test_an_unfinished_runs_answers_carry_its_warning(dataset, tmp_path):
    train(dataset, tmp_path, {"train.max_steps": 2})
    (tmp_path / "result.json").unlink()

    assert "hasn't finished" in recsys.load(tmp_path).recommend(["pets-00"])["warnings"][0]


def test_dgl_is_never_swapped_in_silence(tmp_path, monkeypatch):
    dataset = prepared(tmp_path / "data", shop(40), **NO_SPLITS)
    monkeypatch.setattr(literal, "find_spec", lambda _: None)
    usual = resolve("session", "gng-ode", None, {}, has_validation=False)

    assert reference_settings(usual, "cpu").model.backend == "torch"
    with pytest.raises(recsys.InputError, match="dgl needs the extra"):
        train(dataset, tmp_path / "run", {"model.backend": "dgl"})
