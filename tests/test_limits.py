"""The limits that the manual states: real use fits inside each, and beyond it there is a plain refusal."""

import runpy

import numpy as np
import pytest

import cobnut as cn
from cobnut.compiler.program import Program


def nested(x, depth):
    return x[0] if depth == 0 else 1 + nested(x, depth - 1)


def test_calls_nest_a_hundred_deep():
    assert Program(lambda x: nested(x, 95), 1).value([1.0]) == 96
    with pytest.raises(cn.CompileError, match="nested more than 100 deep"):
        Program(lambda x: nested(x, 101), 1)


def test_recursion_that_depends_on_parameters_is_refused():
    def halve(a):
        return halve(a / 2) + halve(a / 3) if a > 1 else a

    with pytest.raises(cn.CompileError, match="nested more than 100 deep"):
        Program(lambda x: halve(x[0]), 1)


@pytest.mark.slow
def test_a_loop_is_unrolled_two_thousand_times():
    def over(count):
        return lambda x: sum(x[:: 1 + i % 2][-1] for i in range(count))

    assert Program(over(2000), 2).value([1.0, 2.0]) == 3000
    with pytest.raises(cn.CompileError, match="step of a slice"):
        Program(over(2001), 2)
    with pytest.raises(cn.CompileError, match="the limit is 2000"):
        Program(lambda x: tuple(x)[1], 2001)


@pytest.mark.parametrize(
    "body",
    [
        "return " + " + ".join(f"np.sin(x[0] * {k})" for k in range(400)),
        "return " + "np.sin(" * 150 + "x[0]" + ")" * 150,
        "".join(f"if x[0] > {k}: return x[0] * {k}\n    el" for k in range(200, 0, -1)) + "se: return 0.0",
    ],
    ids=["a long sum", "deep calls", "a long chain of branches"],
)
def test_deep_syntax_compiles(body, tmp_path):
    (tmp_path / "deep.py").write_text(f"import numpy as np\ndef function(x):\n    {body}\n")
    function = runpy.run_path(str(tmp_path / "deep.py"))["function"]
    assert Program(function, 1).value([7.5]) == pytest.approx(function(np.array([7.5])))


def test_a_model_has_a_million_characters():
    text = "a ~ dnorm(0, 1) #".ljust(1_000_000, "x")
    cn.Model(text)
    with pytest.raises(cn.ModelError, match="the limit is 1,000,000"):
        cn.Model(text + "x")


def test_a_model_nests_forty_deep():
    cn.Model("a ~ dnorm(0, 1); b ~ dnorm(" + "sin(" * 38 + "a" + ")" * 38 + ", 1)")
    with pytest.raises(cn.ModelError, match="nested more than 40"):
        cn.Model("a ~ dnorm(0, 1); b ~ dnorm(" + "sin(" * 41 + "a" + ")" * 41 + ", 1)")


def test_a_parameter_has_five_million_elements():
    with pytest.raises(cn.ModelError, match="5,000,000"):
        cn.Model("vector[5000001]:a ~ dnorm(0, 1)")
