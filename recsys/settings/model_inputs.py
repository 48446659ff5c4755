"""The settings that follow from a dataset: its catalogue, its kinds of events and its density."""

from typing import Any

from recsys.core.errors import InputError
from recsys.data.manifest import Manifest
from recsys.models import registry
from recsys.models.base import ActionsConfig
from recsys.models.catalogue_encoder import USUAL_FEATURES, CatalogueConfig
from recsys.settings.run_settings import Settings

_DENSE_EXAMPLES, _DENSE_EXAMPLES_PER_ITEM = 500_000, 150


def inputs_of(settings: Settings) -> dict[str, Any]:
    """Return `model.features` and `model.actions`, as far as the model has them."""
    values: dict[str, Any] = {}
    if isinstance(settings.model, CatalogueConfig):
        values["model.features"] = settings.model.features
    if isinstance(settings.model, ActionsConfig):
        values["model.actions"] = settings.model.actions
    return values


def implied_inputs(manifest: Manifest, model: str, parent: Settings | None) -> dict[str, Any]:
    """Return the defaults that a dataset implies. A warm start keeps its parent's inputs on."""
    config, values = registry.find(manifest.task, model).config_type, dict[str, Any]()
    if issubclass(config, CatalogueConfig) and manifest.has_features:
        values["model.features"] = USUAL_FEATURES
    if issubclass(config, ActionsConfig) and len(manifest.actions) > 1:
        values["model.actions"] = True
    if parent and (parent.task, parent.name) == (manifest.task, model):
        values |= {key: value for key, value in inputs_of(parent).items() if value}
    return values


def dense_recipe(manifest: Manifest, model: str, parent: Settings | None) -> dict[str, Any]:
    """Return the preset `dense` if the log is dense. A warm start keeps its parent's values."""
    preset = registry.find(manifest.task, model).presets.get("dense")
    recipe = preset.settings if preset else {}
    if parent and (parent.task, parent.name) == (manifest.task, model):
        return {key: parent.values()[key] for key in recipe if key.startswith("model.")}
    least = max(_DENSE_EXAMPLES, _DENSE_EXAMPLES_PER_ITEM * manifest.items)
    return dict(recipe) if manifest.splits["train"].examples >= least else {}


def check_inputs(manifest: Manifest, settings: Settings, parent: Settings | None) -> None:
    """Refuse features that neither the dataset nor the parent of a warm start can give."""
    wanted, inherited = (
        each and inputs_of(each).get("model.features") for each in (settings, parent)
    )
    if wanted and not (inherited or manifest.has_features):
        lacks = "no column of this one is a feature" if manifest.catalogue else "this data has none"
        raise InputError(f"model.features needs a catalogue (--catalogue), and {lacks}.")
