"""What the tests' fork server imports, so that each of its many children doesn't."""

import gc

import torch._dynamo  # noqa: F401

import tests.support  # noqa: F401
from recsys.models.registry import MODELS

for model in MODELS:
    model.load()
gc.freeze()
