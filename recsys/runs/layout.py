"""The names of the files in a run folder. `docs/training.md` describes them."""

FORMAT_VERSION = 2

SETTINGS = "settings.yaml"
SEARCH = "search.json"  # marks a search
EXPERIMENT = "experiment.json"  # marks an experiment
AUTO = "auto.json"  # marks a run of `train auto`, and lists its candidates
EXPORT = "export.json"  # marks an export, which is a run without checkpoints

SERVED = "served"  # in a run, the folder of the model that has caught up
SCORED = "scored"  # in an export, the folder of the model before that

CONFIG = "config.json"
RESULT = "result.json"
SCORES = "scores.json"  # the result of a run that has yet to catch up
RANKS = "ranks-test.parquet"
REPORT = "report.html"
BASELINE_RANKS = f"baseline-{RANKS}"  # of the best free baseline, in a run of `train auto`
