"""`cobnut check`."""

import json

from typer.testing import CliRunner

from cobnut.cli.main import app

BLOCKED = """
import numpy as np
from scipy import special

x = np.linspace(0, 1, 8)
p0 = [0.5, 1.0]

def spectrum(signal):
    return special.airy(signal)[0]

def log_prob(theta, x):
    if theta[0] < 0:
        return -np.inf
    profile = special.struve(x + theta[0], theta[1])
    power = spectrum(profile)
    jitter = np.random.normal() + special.agm(power[0], 1.0)
    for value in x:
        jitter += special.ber(theta[0] * value)
    return jitter - power[1:4] @ np.ones(3)
"""
SOUND = """
import numpy as np
import cobnut as cn

y = np.arange(3.0)
misleading = cn.external(np.sinc, lambda a: 1.0)

def log_prob(theta, y):
    mean, sd = theta
    return -np.sum((y - mean) ** 2) / sd if 0 < sd < 9 else -np.inf

def wrong_slope(theta):
    return misleading(theta[0])
"""


def check(tmp_path, text, function, *flags):
    (tmp_path / "posterior.py").write_text(text)
    return CliRunner().invoke(app, ["check", f"{tmp_path / 'posterior.py'}:{function}", *flags])


def test_every_obstacle_is_listed_at_once(tmp_path):
    result = check(tmp_path, BLOCKED, "log_prob", "--json")
    found = json.loads(result.stdout)["obstacles"]
    assert result.exit_code == 3
    assert [(each["line"], each["message"].split("`")[1]) for each in found] == [
        *((9, "airy"), (14, "struve"), (16, "normal"), (16, "agm"), (18, "ber"))
    ]
    assert "5 obstacles" in check(tmp_path, BLOCKED, "log_prob").stdout


def test_a_sound_function_needs_no_flags(tmp_path):
    result = check(tmp_path, SOUND, "log_prob")
    assert result.exit_code == 0
    assert "gradient agrees" in result.stdout and "0 < theta[1] < 9" in result.stdout


def test_a_wrong_gradient_fails(tmp_path):
    result = check(tmp_path, SOUND, "wrong_slope", "--start", "0.3")
    assert result.exit_code == 3 and "does NOT agree" in result.stdout


def test_a_missing_argument_is_named(tmp_path):
    result = check(tmp_path, SOUND, "log_prob", "--args", "z")
    assert result.exit_code == 2 and "needs z" in result.stderr


def test_the_files_args_serve_also_where_the_arguments_have_defaults(tmp_path):
    text = (
        "args, p0 = (2.0,), [0.5]\ndef f(p, top=None):\n    return -p[0] if p[0] < top else -float('inf')\n"
    )
    result = check(tmp_path, text, "f")
    assert result.exit_code == 0 and "theta[0] < 2" in result.stdout


def test_a_call_that_stays_in_python_is_a_warning(tmp_path):
    text = "from scipy.special import struve\np0 = [0.5]\ndef f(p):\n    return struve(0, p[0])\n"
    result = check(tmp_path, text, "f")
    assert result.exit_code == 0 and "Warning: `struve` stays in Python" in result.stdout
