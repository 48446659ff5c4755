"""Convert a session's click times to the ODE's time, with a clock for each session.

A session's ODE runs for its horizon T. With s = t / T from 0 to 1 and dh/ds = T * f, one solver
call serves a batch, every session gets all of the steps, and none depends on the others in it.
"""

import numpy as np

from recsys.data.arrays import Floats
from recsys.data.batch import SessionBatch
from recsys.models.session.gng_ode.config import GngOdeConfig

SLACK = 1e-6
"""A tolerance, so that a click at exactly a solver's time counts despite rounding."""


def clock(batch: SessionBatch, config: GngOdeConfig, median_gap: float) -> tuple[Floats, Floats]:
    """Each click's time s, `[clicks]`, and each session's horizon T, `[sessions]`.

    After the last click the ODE runs until the request, but no longer than in training: the tail.
    """
    gaps, firsts, session = batch.click_gap, batch.offsets[:-1], batch.click_session
    if config.clock == "log":
        units, wait = np.log2(1 + gaps / median_gap), np.log2(1 + batch.wait / median_gap)
    else:
        smallest = batch.smallest_gaps(otherwise=median_gap)
        units, wait = gaps / smallest[session], batch.wait / smallest
    durations = np.add.reduceat(units, firsts)
    horizon = durations + np.fmin(wait, config.tail)
    # Normalise before the cumulative sum, so that a long session doesn't cost later ones their
    # precision.
    elapsed = np.cumsum(units / np.where(horizon > 0, horizon, 1)[session])
    return elapsed - elapsed[firsts][session], config.time_scale * horizon
