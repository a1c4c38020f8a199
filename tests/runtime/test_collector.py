"""Full garbage collections wait while a call runs, and the host gets its own settings back."""

import gc

import pytest

import fubini


def test_the_thresholds_come_back_when_a_call_is_interrupted():
    before, during = gc.get_threshold(), []

    def interrupt(*_):
        during.append(gc.get_threshold())
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fubini.compile(fubini.Model("0 <= x <= y <= 1"), progress=interrupt)
    assert gc.get_threshold() == before
    assert before[0] <= during[0][0] <= 10**5  # so cycles are still collected on the way
    assert during[0][1] == before[1]
    assert during[0][2] >= 10**6 or not before[2]
