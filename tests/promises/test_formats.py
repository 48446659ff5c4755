"""What a release wrote keeps opening. Never write the archive again: mend the reader."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest

import recsys
from recsys import InputError
from recsys.data.dataset import Dataset
from recsys.recommender.samples import check_samples
from recsys.retraining.live_model import log_options_of
from recsys.runs.default_folder import default_path
from recsys.runs.earlier_recipes import without_new_parts
from recsys.runs.layout import FORMAT_VERSION
from recsys.runs.run import Run
from tests.promises.write_fixtures import AUTO, DAYS, MAIN, SEARCH, TINY, WHOLE_LOG, settings_of
from tests.support import losses, tuning_here, unpacked_release

VERSIONS = range(1, FORMAT_VERSION + 1)
EXPORTS = {1: 46, 2: 74}

each_task = pytest.mark.parametrize(
    ("version", "task"),
    [(version, task) for version in VERSIONS for task in MAIN if (version, task) != (1, "history")],
)
each_version = pytest.mark.parametrize("version", VERSIONS)
from_version_2 = pytest.mark.parametrize("version", VERSIONS[1:])


@pytest.fixture
def version():
    return 1


@pytest.fixture
def released(version, tmp_path):
    return unpacked_release(version, tmp_path)


def stored(path):
    return json.loads(path.read_text())


def go_on(folder, task, run, **settings):
    options = {"config": folder / task / run / "settings.yaml", "out": folder / task / run}
    return recsys.train(MAIN[task], folder / task / "data", settings=settings, **options)


def search_on(folder):
    config = folder / "search/trials/000/settings.yaml"
    with tuning_here():
        data = folder / "collaborative/data"
        return recsys.tune("gode-cf", data, out=folder / "search", config=config, **SEARCH)


@each_version
def test_every_model_in_every_preset_scores_as_it_did(released, version):
    exports = list((released / "exports").iterdir())
    for export in exports:
        model = recsys.load(export)
        for line in (export / "samples.jsonl").read_text().splitlines():
            request, expected = json.loads(line).values()
            found = model.recommend(**request | {"k": 10**6})
            scores = dict(zip(found["items"], found["scores"], strict=True))
            ours = [scores[item] for item in expected["items"]]
            assert ours == pytest.approx(expected["scores"], abs=1e-4, rel=1e-3), export.name
    assert len(exports) == EXPORTS[version]


@each_task
@pytest.mark.parametrize(("run", "data"), [("run", "data"), ("warm", "later")])
def test_a_dataset_and_a_run_give_the_result_that_they_gave(released, task, run, data):
    result = stored(released / task / run / "result.json")

    for split in ("valid", "test"):
        found = recsys.evaluate(released / task / run, released / task / data, split=split)
        assert found["metrics"] == pytest.approx(result[split])


@each_task
def test_a_checkpoint_resumes_into_the_run_that_never_stopped(released, task):
    assert recsys.load(released / task / "unfinished")
    go_on(released, task, "unfinished", **{"train.max_steps": None})

    whole = losses(released / task / "run")
    assert losses(released / task / "unfinished") == pytest.approx(whole, abs=1e-4)


@pytest.mark.parametrize("task", ["session", "collaborative"])
def test_an_earlier_command_finds_its_run_again_after_resuming_it(released, task):
    folder = released / task
    command = partial(recsys.train, MAIN[task], folder / "data", out=folder / "unfinished")

    resumed = command(settings=TINY)

    assert command(settings=TINY)["seconds"] == resumed["seconds"]


def test_a_run_that_never_caught_up_stays_as_it_is_when_that_is_turned_off(released):
    before = (released / "session/run/result.json").read_text()

    go_on(released, "session", "run", **{"train.catch_up": False})

    assert (released / "session/run/result.json").read_text() == before


def test_retraining_takes_an_earlier_runs_filters_from_its_dataset(released):
    run, data = released / "session/run", released / "session/data"
    manifest = stored(data / "manifest.json")
    manifest["options"]["top_items"] = 60
    (data / "manifest.json").write_text(json.dumps(manifest))
    shutil.copytree(data, run / "dataset")

    assert log_options_of(Run.open(run), None)["top_items"] == 60


@each_task
def test_a_finished_run_stays_finished_and_is_a_parent(released, version, task, tmp_path):
    result = stored(released / task / "run" / "result.json")
    assert go_on(released, task, "run")["seconds"] == result["seconds"]

    options = {"config": released / task / "warm/settings.yaml", "out": tmp_path / "child"}
    options["log_options"] = WHOLE_LOG
    warm = partial(
        recsys.train, MAIN[task], released / task / "later", init_from=released / task / "run"
    )
    warm(settings=without_new_parts(task, MAIN[task], {}) if version == 1 else {}, **options)
    before = losses(released / task / "warm")
    assert losses(tmp_path / "child") == pytest.approx(before, abs=1e-4)

    assert warm(**options | {"out": tmp_path / "today"})["steps"] == len(before)
    today, child = (Run.open(tmp_path / name).settings for name in ("today", "child"))
    assert (today != child) == (version == 1)


@each_task
def test_a_command_finds_its_run_in_the_default_folder(released, task):
    run, data = released / task / "run", released / task / "data"
    folder = default_path(Run.open(run).settings, Dataset.open(data), None)
    shutil.copytree(run, folder)

    found = recsys.train(MAIN[task], data, settings=settings_of(task))
    assert (found["run"], found["seconds"]) == (str(folder), stored(run / "result.json")["seconds"])


@each_version
def test_the_same_settings_and_data_lead_to_the_same_default_folder(released):
    for export in (released / "exports").iterdir():
        settings = Run.open(export).settings
        dataset = Dataset.open(released / settings.task / "data")

        was = Path(stored(export / "export.json")["run"])
        assert default_path(settings, dataset, None).name == was.name


@each_version
def test_a_search_goes_on_and_an_experiment_compares(released):
    trials = stored(released / "search/search.json")["trials"]
    scores = {trial["trial"]: trial["score"] for trial in search_on(released)["trials"]}
    assert len(scores) == 3 and [scores[0], scores[1]] == [trial["score"] for trial in trials]

    groups = recsys.compare([released / "experiment"])["groups"]
    assert [each["name"] for each in recsys.compare([released / "experiment/mf"])["groups"]] == [
        "mf"
    ]
    with pytest.raises(InputError, match="does not exist"):
        recsys.compare([released / "experiment/mf", released / "experiment/typo"])
    for ours, theirs in zip(groups, stored(released / "comparison.json")["groups"], strict=True):
        assert ours["metrics"]["ndcg@20"]["mean"] == theirs["metrics"]["ndcg@20"]["mean"]


def test_an_experiment_goes_on_with_the_recipe_that_it_began_with(released):
    file, data = released / "experiment.yaml", released / "collaborative/data"
    recsys.experiment(file, data, out=released / "experiment", settings=TINY, seeds=4)

    first, added = (Run.open(released / f"experiment/mf/seed-{n}").settings for n in (0, 3))
    assert added.model == first.model and not first.model.look_ahead


@from_version_2
def test_a_sharded_checkpoint_resumes_in_one_process(released):
    go_on(released, "session", "sharded", **{"train.max_steps": None})

    whole = losses(released / "session/run")
    assert losses(released / "session/sharded") == pytest.approx(whole, abs=1e-4)


@from_version_2
def test_a_chosen_model_with_a_catalogue_stays_finished_and_answers_as_it_did(released):
    shop = released / "shop"
    result = stored(shop / "auto/result.json")
    again = recsys.train("auto", shop / "data", out=shop / "auto", settings=AUTO)
    assert (again["test"], again["seconds"]) == (result["test"], result["seconds"])

    for folder in "auto", "export":
        check_samples(model := recsys.load(shop / folder), shop / "export")
        assert model.describe()["catalogue"]["items"] == 200


@from_version_2
def test_daily_retraining_goes_on(released):
    daily = released / "shop/daily"
    assert recsys.retrain(daily, DAYS[1])["outcome"] == "nothing_new"
    assert recsys.retrain(daily, DAYS[2], force=True)["outcome"] == "published"


@pytest.mark.parametrize(
    ("file", "use"),
    [
        ("session/data/manifest.json", lambda f: go_on(f, "session", "run")),
        ("session/run/config.json", lambda f: recsys.load(f / "session/run")),
        ("session/run/result.json", lambda f: recsys.load(f / "session/run")),
        (
            "session/unfinished/checkpoints/step-000000005/progress.json",
            lambda f: go_on(f, "session", "unfinished"),
        ),
        (
            "exports/session-recent/export.json",
            lambda f: recsys.export(f / "session/run", f / "exports/session-recent"),
        ),
        ("search/search.json", search_on),
        ("experiment/experiment.json", lambda f: recsys.compare([f / "experiment"])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_newer_format_is_refused_and_left_alone(released, file, use):
    (released / file).write_text(newer := json.dumps({"format_version": 99, "all": "new"}))

    with pytest.raises(InputError, match=r"format version 99, .* Upgrade recsys"):
        use(released)
    assert (released / file).read_text() == newer
