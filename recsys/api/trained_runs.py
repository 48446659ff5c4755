"""`evaluate`, `load`, `export` and `compare`, which use trained runs."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from recsys.api.launcher import launcher
from recsys.core.errors import unknown
from recsys.core.warning_list import lists_warnings
from recsys.core.workers import Workers
from recsys.storage import files
from recsys.storage.files import PathLike

if TYPE_CHECKING:
    from recsys.recommender.recommender import Recommender


@lists_warnings
def evaluate(
    run: PathLike,
    data: Any = None,
    *,
    log_options: Mapping[str, Any] | None = None,
    split: str = "test",
    workers: Workers = None,
    device: str = "auto",
    progress: bool = True,
) -> dict[str, Any]:
    """Score a run's model on a whole split.

    Args:
        run: The run's folder.
        data: A dataset, which may have other items, or a log, all of which is then the test split.
            By default, the dataset that the run trained on.
        log_options: How to read a log, where that differs from the run's own.
        split: "valid" or "test".
        workers: Score on Ray workers, as in `train`.
        device: "auto", "cpu" or "cuda".
        progress: Show progress on stderr.
    """
    from recsys.data.manifest import HELD_OUT
    from recsys.runs.run import Run
    from recsys.workflows.evaluate import evaluate_run
    from recsys.workflows.scoring_data import dataset_to_score

    if split not in HELD_OUT:
        raise unknown("split", split, HELD_OUT)
    opened = Run.open(files.storage_path(run))
    with (
        launcher(workers, device, opened.settings, [], progress) as launch,
        dataset_to_score(opened, data, log_options, split) as dataset,
    ):
        return launch(partial(evaluate_run, split=split), run=opened, dataset=dataset)


def load(run: PathLike, *, catalogue: Any = None) -> "Recommender":
    """Load the model that a run serves, or an export. It needs neither the dataset nor Ray.

    Args:
        run: The folder. Of a folder of exports, as `retrain` keeps, the newest is loaded.
        catalogue: Today's catalogue, as a file or a frame. See `Recommender.update_catalogue`.
    """
    from recsys.recommender.export_folder import model_in
    from recsys.recommender.recommender import Recommender
    from recsys.runs.run import Run

    recommender = Recommender(Run.open(model_in(files.storage_path(run))).served())
    if catalogue is not None:
        recommender.update_catalogue(catalogue)
    return recommender


@lists_warnings
def export(run: PathLike, out: PathLike) -> dict[str, Any]:
    """Write what serving needs: the model, its vectors, and sample requests. `load` opens it.

    Args:
        run: A finished run's folder.
        out: A new folder.
    """
    from recsys.recommender.export import write_export
    from recsys.runs.run import Run

    return write_export(Run.open(files.storage_path(run)), files.storage_path(out))


@lists_warnings
def compare(
    runs: Sequence[PathLike],
    data: Any = None,
    *,
    log_options: Mapping[str, Any] | None = None,
    metric: str = "ndcg@20",
    html: PathLike | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Compare runs on the same test examples, with intervals and paired tests. Seeds are grouped.

    Args:
        runs: The folders of runs or of experiments.
        data: A log or a dataset to score each run on. By default, the runs' own test split.
        log_options: How to read a log, where that differs from a run's own.
        metric: What decides the best, and is tested.
        html: A file to write the report to.
        device: "auto", "cpu" or "cuda", to score `data` on.
    """
    from recsys.comparison.compare import compare_runs
    from recsys.comparison.experiment import runs_in
    from recsys.comparison.page import check_writable, write_page
    from recsys.workflows.scoring_data import refuse_log_options

    if data is None:
        refuse_log_options(log_options)
    folders = [runs] if isinstance(runs, str | os.PathLike) else runs
    opened = [run for folder in folders for run in runs_in(files.storage_path(folder))]
    if page := None if html is None else files.storage_path(html):
        check_writable(page)
    result = compare_runs(opened, data, log_options, metric, device)
    if page:
        write_page(result, page)
    return result | {"html": page and str(page)}
