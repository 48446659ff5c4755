import json

import pytest

import recsys
from recsys import InputError
from recsys.models.collaborative.config import MfConfig, RankingConfig
from recsys.runs import migrations
from recsys.runs.model_loading import load_model
from recsys.runs.run import Run


def edit_settings(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config["settings"])
    (folder / "config.json").write_text(json.dumps(config))


def test_a_run_of_format_1_gets_what_it_lacks_and_is_not_rewritten(released):
    stored = (released / "session/warm/config.json").read_text()
    run = Run.open(released / "session/warm")

    assert run.data.first_time is None and run.data.unrecorded_until == run.data.last_time
    assert run.parent.unrecorded_until == run.parent.last_time
    assert (run.result()["warnings"], run.result()["caught_up"]) == ([], None)
    assert (released / "session/warm/config.json").read_text() == stored


def test_weights_of_format_1_repeat_no_unknown_items(released):
    model, _ = load_model(Run.open(released / "exports/session-gng-ode"))

    assert not model.repeats_unknown_items()
    assert type(model)(model.config, model.items).repeats_unknown_items()


def test_a_missing_setting_gets_its_original_value_and_not_todays_default(released):
    export = released / "exports/collaborative-mf"
    edit_settings(export, lambda settings: settings.pop("model.transitions"))

    assert (Run.open(export).settings.model.transitions, MfConfig().transitions) == (3, 0)


def test_an_original_value_holds_for_subclasses_that_inherit_the_field(monkeypatch):
    monkeypatch.setattr(migrations, "ORIGINAL_VALUES", {RankingConfig: {"transitions": 7}})

    assert migrations.original_values("collaborative", "gode-cf") == {"model.transitions": 7}
    assert migrations.original_values("collaborative", "mf") == {}


def test_an_unknown_stored_setting_is_named(released):
    export = released / "exports/session-gng-ode"
    edit_settings(export, lambda settings: settings.update({"train.gone": 1}))

    with pytest.raises(InputError, match=r"train\.gone"):
        recsys.load(export)
