"""What a function reads may be edited between two runs, and the cache must not hide that."""

import numpy as np

import cobnut as cn

SCALE = 2.0


def helper(a):
    return a + 1


def test_an_edited_helper_global_or_captured_array_is_used(monkeypatch):
    captured = np.arange(50.0)

    def log_post(theta):
        return SCALE * np.sum(captured * helper(theta[0]))

    def compiled():
        return cn.compile(log_post, [1.0])

    first = compiled()
    assert first.value([1.0]) == 2 * 1225 * 2
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert compiled().value([1.0]) == 3 * 1225 * 2
    monkeypatch.setitem(globals(), "helper", lambda a: a + 4)
    assert compiled().value([1.0]) == 3 * 1225 * 5
    captured[0] = 75
    assert compiled().value([1.0]) == 3 * 1300 * 5
    assert first.value_and_grad([1.0])[0] == 2 * 1225 * 2
