"""The public functions. Each returns what its command prints with `--json`.

They import what they need when called, so that `import recsys` and `recsys --help` load neither
torch nor DuckDB, and a run in one process never loads Ray.
"""
