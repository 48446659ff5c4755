"""The `eval.` settings. A model's `defaults` may replace their defaults."""

from pydantic import Field

from recsys.core.config import Config


class EvalConfig(Config):
    metric: str = "ndcg@20"
    """The validation metric that selects the model: one of the task's, such as `hr@20`."""
    every_epochs: int = Field(1, ge=1)
    """Epochs between validations."""
    every_steps: int | None = Field(None, ge=1)
    """Steps between validations, in place of `eval.every_epochs`."""
    max_examples: int | None = Field(50_000, ge=1)
    """During training, validate on a fixed sample of about this many examples."""
    batch_size: int = Field(256, ge=1)
    """Examples scored at a time."""
