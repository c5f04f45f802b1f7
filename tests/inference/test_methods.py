"""The table of methods, and the options that they share."""

import inspect

import pytest

import cobnut as cn
from cobnut.cli import commands, main
from cobnut.inference.by_name import function_of
from cobnut.inference.methods import METHODS, MethodName
from cobnut.inference.options import MethodOptions


def arguments(function):
    return inspect.signature(function).parameters


def test_the_table_and_the_shared_options_cover_the_public_methods():
    assert set(METHODS) == set(MethodName)
    assert all(function_of(method) is getattr(cn, method.name) for method in METHODS)
    taken = {name for method in METHODS for name in arguments(function_of(method))}
    assert taken - {"f", *arguments(cn.fit_many)} == set(MethodOptions.__annotations__)
    without_flag = set(commands.METHOD_FLAGS) - set(arguments(main.fit))
    assert without_flag == {"theta0", "progress", "proposals", "debug", "prior_transform"}


def test_help_shows_shared_options_with_their_defaults():
    for sampler in (cn.nuts, cn.metropolis):
        defaults = {name: arguments(sampler)[name].default for name in ("data", "thin", "save_warmup")}
        assert defaults == {"data": None, "thin": 1, "save_warmup": False}


@pytest.mark.parametrize(
    ("function", "option"),
    [(cn.nuts, "negative"), (cn.metropolis, "step_size"), (cn.mle, "thin"), (cn.map_estimate, "seed")]
    + [(function, "dat") for function in (cn.quap, cn.compile, cn.Target.from_callable)],
)
def test_an_option_of_another_method_is_refused(function, option):
    with pytest.raises(
        TypeError, match=rf"{function.__name__}\(\) got an unexpected keyword argument '{option}'"
    ):
        function(lambda x: -x @ x, [1.0], **{option: 1})
