"""The names of the files in a run folder. `docs/training.md` describes them."""

FORMAT_VERSION = 2

SETTINGS = "settings.yaml"
SEARCH = "search.json"  # Each of these four files identifies a kind of folder: a search,
EXPERIMENT = "experiment.json"  # an experiment,
AUTO = "auto.json"  # a run of `train auto`, whose candidates it lists,
EXPORT = "export.json"  # or an export, which is a run without checkpoints.

SERVED = "served"  # in a run, the folder of the model fine-tuned on the held-out splits
SCORED = "scored"  # in an export, the folder of the model that was tested

CONFIG = "config.json"
RESULT = "result.json"
SCORES = "scores.json"  # the result of a run that has yet to catch up
RANKS = "ranks-test.parquet"
REPORT = "report.html"
BASELINE_RANKS = f"baseline-{RANKS}"  # of the best baseline, in a run of `train auto`
