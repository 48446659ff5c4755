"""Run training, searches and scoring on a Ray cluster. No other package imports Ray."""

from recsys.distributed.loopback import stay_on_loopback_if_local

stay_on_loopback_if_local()  # before any module here imports Ray
