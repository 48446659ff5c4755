"""GNG-ODE's settings, its `paper` preset, and its defaults for a warm start."""

from typing import Literal

from pydantic import Field

from recsys.core.config import unmet
from recsys.models.base import Preset
from recsys.models.session.config import NeuralConfig


class GngOdeConfig(NeuralConfig):
    encoder: Literal["ggnn", "mlp", "identity"] = "identity"
    """The network that computes the ODE's initial states."""
    layers: int = Field(1, ge=1, le=5)
    """Layers of the encoder `ggnn`."""
    ode: Literal["gng", "gcn", "gru", "mlp", "none"] = "gng"
    """The ODE function."""
    convolution: Literal["gcn", "attention"] = "gcn"
    """The graph convolution inside the `gng` function."""
    t_alignment: bool = True
    """An edge exists from its time on. Off, the whole graph is there from the start."""
    align_nodes: bool = True
    """With t-Alignment, a node also rests until its first click."""
    solver: Literal["exponential", "euler", "rk4", "dopri5"] = "exponential"
    """The ODE solver."""
    steps: int = Field(1, ge=1, le=1000)
    """Steps of a fixed-step solver."""
    tolerance: float = Field(1e-3, gt=0)
    """Dopri5's relative and absolute tolerance."""
    max_solver_steps: int = Field(100, ge=1)
    """Dopri5 stops with an error after this many steps."""
    clock: Literal["log", "linear"] = "log"
    """A gap lasts log2(1 + gap / the training median) units, or gap / the prefix's smallest."""
    gaps: Literal["real", "even", "shuffled"] = "real"
    """For ablations: every gap is the training median, or is drawn from the training gaps."""
    time_scale: float = Field(0.3, gt=0)
    """The ODE time that one unit of the clock lasts."""
    tail: float = Field(1.0, ge=0)
    """Units that the ODE runs on after the last click. A request's time can only shorten it."""
    timing: bool = True
    """The age of a node's latest click, and the gaps around it, are inputs to the ODE."""
    normalise: bool = False
    """Embeddings, initial states and final states are scaled to length 1."""
    residual: bool = True
    """The readout adds the items' own vectors to the session's."""
    recency: bool = True
    """Add a recency embedding to the readout's attention."""
    backend: Literal["tuned", "torch", "dgl"] = "tuned"
    """`torch` and `dgl` are the literal form of the paper, with the same weights."""

    def without_effect(self) -> dict[str, str]:
        is_adaptive = self.solver == "dopri5"
        return super().without_effect() | unmet(
            layers=(self.encoder == "ggnn", "model.encoder=ggnn"),
            convolution=(self.ode == "gng", "model.ode=gng"),
            align_nodes=(self.t_alignment, "model.t_alignment=true"),
            steps=(not is_adaptive, "a model.solver other than dopri5"),
            tolerance=(is_adaptive, "model.solver=dopri5"),
            max_solver_steps=(is_adaptive, "model.solver=dopri5"),
        )


PAPER = Preset(
    {
        "model.dim": 256,
        "model.dropout": 0.1,
        "model.negatives": 0,
        "model.repeat_head": False,
        "model.encoder": "ggnn",
        "model.timing": False,
        "model.normalise": True,
        "model.residual": False,
        "model.recency": False,
        "model.align_nodes": False,
        "model.clock": "linear",
        "model.time_scale": 1 / 25,
        "model.solver": "rk4",
        "model.steps": 3,
        "train.epochs": 30,
        "train.lr": 1e-3,
        "train.weight_decay": 1e-4,
        "train.schedule": "step",
        "train.warmup_steps": 0,
        "train.patience": 2,
    },
    without_validation={"train.epochs": 2},
    space={"model.dim": [64, 128, 256, 512]},
)

WARM = {"train.lr": 6e-3, "train.warmup_steps": 5}
