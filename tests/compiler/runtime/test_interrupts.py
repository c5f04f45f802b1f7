"""Ctrl-C stops compiled code that would never stop by itself."""

import signal
import subprocess
import sys

import pytest

# The timer counts the process's own CPU time, so a busy machine changes nothing.
SCRIPT = """
import signal
import numpy as np
from scipy.integrate import quad, solve_ivp
import cobnut as cn
from cobnut.compiler.program import Program

def settled(x):
    t = float(x > 5)
    while t > 0:
        t = np.sqrt(t)
    return t

def peak_beyond_the_trap(p):
    return -(p[0] - 9) ** 2 if settled(p[0]) == 0 else 0.0

def in_lanes(p):
    return -p[0] ** 2 + sum(settled(p[0] + w) > 0 for w in np.linspace(0, 1, 99))

def in_a_stiff_solver(p):
    return solve_ivp(lambda t, y: -y * (1 + (settled(p[0]) > 0)), (0, 1), [1.0], "BDF", [1.0]).y[0, 0]

def around_integrals(p):
    while quad(lambda t: np.exp(p[0] * t), 0, 1)[0] > 50:
        pass
    return -p[0] ** 2

def with_wide_integers(p):
    n = 1
    for k in range(int(3 * p[0])):
        n *= k + 1
    return n + settled(p[0])

def stops(action, error=KeyboardInterrupt):
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    try:
        action()
    except error:
        return
    raise SystemExit(f"line {action.__code__.co_firstlineno} ended by itself")

signal.signal(signal.SIGVTALRM, lambda *_: signal.raise_signal(signal.SIGINT))
target = cn.compile(peak_beyond_the_trap, [1.0])
cn.quap(lambda p: -p @ p, [1.0]), target.hessian([1.0])
stops(lambda: target.value([9.0]))
stops(lambda: target.value_and_grad([9.0]))
stops(lambda: target.hessian([9.0]))
stops(lambda: cn.map_estimate(target))
stops(lambda: cn.compile(peak_beyond_the_trap, [9.0]).value([9.0]))
stops(lambda: Program(with_wide_integers, 1, example=np.array([6.0])))
for function in in_lanes, in_a_stiff_solver, around_integrals:
    program = Program(function, 1)
    before = program.value([1.0])
    stops(lambda: program.value([9.0]))
    assert program.value([1.0]) == before

def time_is_up(*_):
    raise TimeoutError

signal.signal(signal.SIGVTALRM, time_is_up)
stops(lambda: target.value([9.0]), TimeoutError)
assert target.value([1.0]) == -64
"""


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends signals")
def test_an_endless_loop_is_interrupted(tmp_path):
    (script := tmp_path / "stuck.py").write_text(SCRIPT)
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=200)
    assert (result.returncode, result.stderr) == (0, "")
