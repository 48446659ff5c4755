"""Write an export: a run without its checkpoints, with vectors and samples for a serving team."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from pydantic import AwareDatetime, BaseModel

from recsys.core.arguments import argument
from recsys.core.errors import InputError
from recsys.data.request import Timing
from recsys.data.times import SECOND
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.models.base import Model
from recsys.recommender.export_folder import is_whole_export
from recsys.recommender.recommender import Recommender
from recsys.recommender.samples import SAMPLES
from recsys.runs.layout import CONFIG, EXPORT, RESULT, SCORED
from recsys.runs.model_loading import load_model
from recsys.runs.run import Run
from recsys.runs.weight_files import WEIGHTS
from recsys.storage import files
from recsys.storage.documents import read_document, write_document
from recsys.storage.files import StoragePath
from recsys.storage.parquet import parquet_parts

FORMAT_VERSION = 2

_VECTORS = {"items": "item-vectors.parquet", "users": "user-vectors.parquet"}
_SAMPLE_LENGTHS = (1, 1, 2, 2, 3, 3, 5, 5, 8, 13)
_SAMPLE_START = 1_700_000_000 * SECOND
_ROWS = 2**16  # in a row group


class _ExportFacts(BaseModel):
    model: str
    run: str
    weights_hash: str
    created: AwareDatetime | None = None  # Format 1 has none.
    items: int
    users: int | None = None
    dim: int | None

    def result(self, out: StoragePath) -> dict[str, Any]:
        return {"export": str(out)} | self.model_dump(exclude={"run", "weights_hash", "created"})


def write_export(run: Run, out: StoragePath) -> dict[str, Any]:
    """Export a run to a new folder. An existing export is never replaced: a server may read it.

    `config.json` is written last, and marks the export as complete.
    """
    scored, run = run.scored(), run.served()
    weights_hash, advice = run.weights_hash("to export"), f"Choose a new {argument('out')}."
    if is_whole_export(out):
        facts = read_document(out / EXPORT, _ExportFacts, FORMAT_VERSION)
        data_hash = Run.open(out).data.content_hash  # It covers the catalogue too.
        if (facts.weights_hash, data_hash) != (weights_hash, run.data.content_hash):
            raise InputError(f"{out} is the export of another model. {advice}")
        return facts.result(out)
    is_unfinished = (out / EXPORT).exists() and not (out / CONFIG).exists()
    if not (files.is_vacant(out) or is_unfinished):
        raise InputError(f"{out} exists and is not empty. {advice}")

    with files.writing_to(out), files.staging(out) as staged:
        model, known = load_model(run)
        facts = _ExportFacts(
            model=run.settings.name,
            run=str(run.path),
            weights_hash=weights_hash,
            created=datetime.now(UTC),
            dim=_write_vectors(model, known, staged),
            **known.sizes,
        )
        del model  # Free it: the samples are answered by a freshly loaded model, as in a server.
        recommender = Recommender(run)
        samples = [_sample(recommender, request) for request in _sample_requests(run)]
        (staged / SAMPLES).write_text("".join(json.dumps(each) + "\n" for each in samples))
        del recommender
        write_document(out / EXPORT, facts, FORMAT_VERSION)
        if scored.part != run.part:  # Keep the tested model too, for `evaluate`.
            load_model(scored)
            _copy_model(scored, out / SCORED)
        for file in list(staged.iterdir()):
            files.move(file, out / file.name)
        _copy_model(run, out)
    return facts.result(out)


def _copy_model(run: Run, out: StoragePath) -> None:
    """Copy a model's files. Load it first, or a symlink to a private file could be copied."""
    if run.parent:
        run.inherited.copy_to(out / run.inherited.folder.name)
    run.stored.copy_to(out)
    run.write_settings(out)
    for name in (WEIGHTS, RESULT, CONFIG):
        files.copy(run.folder / name, out / name)


@torch.no_grad()
def _write_vectors(model: Model, known: Vocabularies, folder: Path) -> int | None:
    """Write the items' and any users' vectors. Returns their width, or None without vectors."""
    width = None
    for kind, vectors in model.index_vectors().items():
        ids, width = getattr(known, kind).ids, vectors.shape[1]
        with parquet_parts(folder / _VECTORS[kind]) as write:
            for first in range(0, len(ids), _ROWS):
                values = vectors[first : first + _ROWS].flatten().numpy()
                column = pa.FixedSizeListArray.from_arrays(values, width)
                write(pa.table({"id": ids[first : first + _ROWS], "vector": column}))
    return width


def _sample(recommender: Recommender, request: dict[str, Any]) -> dict[str, Any]:
    """Answer a sample request, and pin its request time so that the answer is reproducible."""
    expected = recommender.recommend(**request)
    at = expected.get("at")
    return {"request": request | {"at": at} if at else request, "expected": expected}


def _sample_requests(run: Run) -> list[dict[str, Any]]:
    """Make up requests of each form that the model takes, so that no real session is exported."""
    stored, timing = run.stored, Timing(run.data.has_times, run.data.knows_request_time)
    known, random, refused = stored.named, np.random.default_rng(0), run.task.refusals(timing)

    def some(vocabulary: Vocabulary, count: int) -> list[str]:
        return vocabulary.decode(random.integers(min(len(vocabulary), 1000), size=count))

    requests: list[dict[str, Any]] = [{"items": some(known.items, n)} for n in _SAMPLE_LENGTHS]
    users: list[dict[str, Any]] = []
    if not refused.user:
        assert known.users is not None
        users = [{"user": user} for user in some(known.users, 5)]
        requests += [user | {"items": some(known.items, 2)} for user in users[:2]]
    if not refused.times and timing.has_times:
        start = run.task.default_time(stored, timing, None, None) or _SAMPLE_START
        # If the model takes no `at`, give every request times, or its answer would depend on the
        # date.
        for request in requests if refused.at else requests[1::2]:
            gaps = random.integers(1, 300, size=len(request["items"]))
            request["times"] = (start // SECOND + gaps.cumsum()).tolist()
    if len(actions := run.data.actions) > 1:
        for request in requests[::3]:
            request["actions"] = random.choice(actions, len(request["items"])).tolist()
    return requests + users
