"""A run on the cluster, in an object store, that a test disturbs."""

import json
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from recsys.runs.checkpoints import Checkpoints
from recsys.storage import files
from tests.support import (
    NO_DROPOUT,
    SMALL,
    assert_same_run,
    begin,
    history,
    in_group,
    losses,
    set_options,
    train,
)

LONG = {
    "train.epochs": 20,
    "train.patience": 99,
    "train.checkpoint_every": 7,
    "eval.every_steps": 100,
}


def training(data, out, settings, workers=2):
    options = ("--data", data, "--out", out, "--workers", workers, "--json")
    return ("recsys", "train", "gng-ode", *options, *set_options(SMALL | settings))


@dataclass
class Watched:
    machine: Any
    dataset: Any  # a local copy of `data`
    data: str
    run: str
    scratch: Path
    errors: str = ""

    @property
    def checkpoints(self):
        return Checkpoints(files.storage_path(self.run) / "checkpoints")

    @contextmanager
    def running(self, settings=LONG, workers=2, status=0, options=()):
        command = training(self.data, self.run, settings, workers)
        with self.machine.start(*command, *options) as self.driver:
            try:
                yield
                out, self.errors = self.driver.communicate(timeout=600)
            finally:
                self.driver.kill()
        assert self.driver.returncode == status, self.errors
        assert "Traceback" not in self.errors
        assert status or json.loads(out)["run"] == self.run

    def wait_for_checkpoint(self, count=1):
        while len(self.checkpoints.steps()) < count:
            assert self.driver.poll() is None, self.driver.stderr.read()
            time.sleep(0.05)

    def assert_undisturbed(self, settings=LONG):
        """Bit for bit the run of two workers that nothing happened to, dropout included."""
        in_group(begin(self.dataset, self.scratch, settings), workers=2)
        assert_same_run(self.run, self.scratch)

    def assert_like_one_process(self, settings):
        """For a run whose number of workers changed. Rounding then drifts apart."""
        assert settings.items() >= NO_DROPOUT.items()
        steps = train(self.dataset, self.scratch, settings)["steps"]
        assert [line["step"] for line in history(self.run)] == list(range(1, steps + 1))
        assert losses(self.run)[:40] == pytest.approx(losses(self.scratch)[:40], abs=1e-4)
        assert losses(self.run) == pytest.approx(losses(self.scratch), abs=0.02)
