"""The contract that every model keeps, as checks for any test runner."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from recsys.models import registry
from recsys.testing import checks, feature_checks, history_checks
from recsys.testing.samples import Recipe

__all__ = ["contract"]

_OF_TASK = checks.OF_TASK | {"history": history_checks.OF_ALL}
_OF_TRAINED_IN_TASK = {"history": history_checks.OF_TRAINED}


@dataclass(frozen=True)
class _Check:
    function: Callable[[Recipe], None]
    recipe: Recipe

    def __call__(self) -> None:
        try:
            self.function(self.recipe)
        except AssertionError as error:
            error.add_note(f"The contract says: {self.function.__name__.replace('_', ' ')}.")
            raise

    def __str__(self) -> str:
        return "-".join([*filter(None, self.recipe[:3]), self.function.__name__])


def contract(name: str, device: str = "cpu") -> list[Callable[[], None]]:
    """The checks of a registered model, in each of its presets. Each raises `AssertionError`.

    With pytest: `@pytest.mark.parametrize("check", contract("mean"), ids=str)`.
    With `device="cuda"`, the model is on a GPU.
    """
    return list(_checks(name, device))


def _checks(name: str, device: str) -> Iterator[_Check]:
    for task in registry.tasks_of(name):
        model_type = registry.find(task, name)
        functions = [*checks.OF_ALL, *_OF_TASK[task]]
        if model_type.has_loss():
            functions += [*checks.OF_TRAINED, *_OF_TRAINED_IN_TASK.get(task, ())]
        for preset in (None, *model_type.presets):
            recipe = Recipe(task, name, preset, device)
            yield from (_Check(function, recipe) for function in functions)
        for setting, own in feature_checks.OF_SETTING.items():
            if setting in model_type.config_type.model_fields:
                yield from (_Check(function, Recipe(task, name, None, device)) for function in own)
