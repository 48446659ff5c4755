"""Check an export against the sample requests and answers that it was written with."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from recsys.core.errors import InputError
from recsys.core.limits import DOCUMENT_BYTES
from recsys.recommender.export_folder import created_at
from recsys.recommender.recommender import Recommender
from recsys.storage import files
from recsys.storage.files import StoragePath

SAMPLES = "samples.jsonl"


def check_samples(recommender: Recommender, export: StoragePath) -> None:
    """Raise if an export's model no longer reproduces the scores in its samples.

    Call this before updating the catalogue. The order of nearly equal scores may differ.
    """
    created_at(export)  # Loading doesn't read `export.json`, so nothing else notices damage to it.
    with files.reading(path := export / SAMPLES):
        if not (lines := files.read_at_most(path, DOCUMENT_BYTES).splitlines()):
            raise ValueError("it is empty.")
        for number, sample in enumerate(map(json.loads, lines), 1):
            items, expected = sample["expected"]["items"], sample["expected"]["scores"]
            scores = _scores(recommender, {**sample["request"], "only": items or None})
            ours = [scores.get(item, np.nan) for item in items]
            if not np.allclose(ours, expected, rtol=1e-3, atol=1e-3):
                raise InputError(f"{export} doesn't answer line {number} of {SAMPLES} as it did.")


def _scores(recommender: Recommender, request: Mapping[str, Any]) -> dict[str, float]:
    """Answer a sample without its warnings or its error, since those may name its user."""
    try:
        [found] = recommender.answer([recommender.check(**request)])
    except InputError:
        return {}
    return dict(zip(found["items"], found["scores"], strict=True))
