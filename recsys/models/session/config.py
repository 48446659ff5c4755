"""Settings that session models share."""

from pydantic import Field

from recsys.config import Config


class SessionConfig(Config):
    max_length: int = Field(200, ge=1, le=1_000_000)
    """How many of a session's latest clicks the model reads."""


class NeuralConfig(SessionConfig):
    dim: int = Field(128, ge=1, le=16_384)
    """Width of the embeddings and states."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """Rate of all of the model's dropout."""
    scale: float = Field(12.0, gt=0, le=40)
    """A logit is this times a cosine."""
    negatives: int = Field(2048, ge=0, le=10_000_000)
    """Draws for the sampled softmax, shared by the global batch. 0 is the full softmax."""
    repeat_head: bool = True
    """Score the session's own items with a head of their own."""
    later_share: float = Field(0.5, ge=0, le=1)
    """Share of examples whose softmax target is drawn from the next `lookahead` clicks."""
    lookahead: int = Field(8, ge=1, le=1_000_000)
    """How many of the next clicks a later target is drawn from."""
