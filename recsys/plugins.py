"""What a model in another package builds on. `docs/extending.md` has an example."""

from recsys.config import Config
from recsys.models.base import Model, Preset
from recsys.models.collaborative.config import RankingConfig
from recsys.models.collaborative.ranking import RankingModel
from recsys.models.session.config import NeuralConfig
from recsys.models.session.neural import NeuralSessionModel

__all__ = [
    "Config",
    "Model",
    "NeuralConfig",
    "NeuralSessionModel",
    "Preset",
    "RankingConfig",
    "RankingModel",
]
