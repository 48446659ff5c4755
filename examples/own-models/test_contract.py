import pytest

from recsys.testing import contract

CHECKS = [check for name in ("own.mean", "own.pagerank", "own.markov") for check in contract(name)]


@pytest.mark.parametrize("check", CHECKS, ids=str)
def test_the_contract(check):
    check()
