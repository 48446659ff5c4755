import pytest

from recsys.testing import contract


@pytest.mark.parametrize("check", contract("mean"), ids=str)
def test_the_contract(check):
    check()
