import json

import numpy as np
import pytest

import cobnut as cn
from cobnut.target.build import as_target
from cobnut.target.spaces import Part, Space
from cobnut.target.variables import Variables


def flat(theta):
    return 0.0


def test_a_dict_reaches_the_function_in_its_own_shape():
    seen = []
    theta0 = {"mu": 1, "b": np.zeros((2, 3)), "noise": {"sd": cn.positive(2.0)}, "k": cn.integer(3, 0, 9)}
    target = as_target(lambda theta: seen.append(theta) or 0.0, theta0)
    density = target.density()
    assert density.function(density.example) == pytest.approx(np.log(2))
    (theta,) = seen
    assert (theta["mu"], theta["b"].shape, theta["noise"], theta["k"]) == (1.0, (2, 3), {"sd": 2.0}, 3)
    assert isinstance(theta["k"], int)
    assert target.names[:3] == ["mu", "b[0,0]", "b[0,1]"]
    assert target.names[-2:] == ["noise.sd", "k"]
    with pytest.raises(ValueError, match=r"nuts .* discrete parameter 'k'"):
        target.require_continuous("nuts")


def test_natural_coordinates_keep_bounds_and_free_only_what_a_box_cannot_hold():
    target = as_target(flat, {"p": cn.bounded(0.2, 0, 1), "w": cn.simplex([0.2, 0.3, 0.5])})
    natural = target.density(Space.NATURAL)
    assert (target.dim, natural.dim, len(target.names)) == (3, 3, 4)
    assert natural.lower.tolist() == [0, -np.inf, -np.inf]
    assert natural.is_user_scale.tolist() == [True, False, False]
    (x,) = target.starts.given(natural)
    np.testing.assert_allclose(natural.to_user(np.tile(x, (2, 5, 1)))[1, 4], [0.2, 0.2, 0.3, 0.5])
    assert natural.function(x) == 0
    assert target.density(Space.NATURAL_MEASURE).function(x) == pytest.approx(np.log(0.03 * np.sqrt(3)))
    np.testing.assert_allclose(target.constrain(target.unconstrain({"p": 0.9, "w": 1 / 3}))["w"], 1 / 3)


def test_a_vector_takes_names_bounds_and_one_row_for_each_chain():
    target = as_target(flat, [[1, 2], [3, 4]], names=["a", "sd"], lower=[None, 0])
    assert (target.names, target.n_starts) == (["a", "sd"], 2)
    np.testing.assert_allclose(target.starts.given(target.density()), [[1, np.log(2)], [3, np.log(4)]])


def test_writing_to_the_parameters_leaves_the_callers_vector_alone():
    def overwrite(theta):
        theta[0] = 9.0
        return 0.0

    x = np.zeros(1)
    as_target(overwrite, x).density(Space.NATURAL).function(x)
    assert x[0] == 0


def test_a_separate_prior_is_left_out_of_the_likelihood():
    target = as_target(lambda x: x[0] ** 2, [3.0], negative=True, log_prior=lambda x: -x[0])
    assert target.density(Space.NATURAL).function(np.array([3.0])) == -12
    assert target.density(Space.NATURAL, Part.LIKELIHOOD).function(np.array([3.0])) == -9


def test_variables_select_by_name_or_label_and_survive_json():
    variables = as_target(flat, {"sigma": 1.0, "b": np.zeros((2, 2))}).variables
    draws = np.arange(15.0).reshape(3, 5)
    assert variables.select(draws, "b").shape == (3, 2, 2)
    assert variables.select(draws, "b[1,0]").tolist() == [3, 8, 13]
    assert Variables.from_json(json.loads(json.dumps(variables.to_json()))) == variables
    with pytest.raises(KeyError, match="Did you mean 'sigma'"):
        variables.select(draws, "sgima")


@pytest.mark.parametrize(
    ("theta0", "options", "message"),
    [
        (None, {}, "needs theta0"),
        ([], {}, "theta0 has no parameters"),
        ({}, {}, "theta0 has no parameters"),
        (["1"], {}, "theta0 must be a real number"),
        ([[1], [1, 2]], {}, "theta0 must be a real number"),
        (np.zeros((2, 2, 2)), {}, "theta0 must be a vector"),
        ([0, np.nan], {}, r"theta\[1\] = nan"),
        ([0, 0], {"names": ["a"]}, "names has 1 entries"),
        ([0, 0], {"names": ["a", "a"]}, "names repeats the name 'a'"),
        ([0, 0], {"lower": [0, 0, 0]}, "lower must be one number or have shape"),
        ([0, 0], {"lower": 1, "upper": 1}, "lower must be less than upper"),
        ([1, -1], {"lower": 0, "names": ["a", "b"]}, "has b = -1, but must be positive"),
        ({"a": 0}, {"lower": 0}, "lower= goes with a plain vector"),
        ({"a": None}, {}, r"theta0\['a'\] must be a real number"),
        ({"w": cn.simplex([0.5, 0.6])}, {}, "summing to one"),
        ({"c": cn.ordered([1, 1])}, {}, "increasing"),
        ({"R": cn.correlation([[1, 2], [2, 1]])}, {}, "correlation matrix"),
        ({"k": cn.integer(1.5)}, {}, "k = 1.5, but must be integer"),
        ([{"a": 0}, {"b": 0}], {}, "same keys"),
        ([0], {"data": 1, "args": (1,)}, "data= or args="),
        ([0], {"args": np.zeros(3)}, "args must be a tuple"),
        ([0], {"kwargs": [1]}, "kwargs must be a dict"),
        ([0], {"data": 1}, "do not fit it: too many"),
    ],
)
def test_a_wrong_option_is_named(theta0, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_target(flat, theta0, **options)


def test_a_target_takes_no_further_options():
    target = as_target(flat, [0.0])
    assert as_target(target) is target
    with pytest.raises(TypeError, match="lower goes with a function"):
        as_target(target, lower=0)


def test_a_constraint_refuses_the_wrong_shape():
    with pytest.raises(ValueError, match=r"cn\.covariance needs a square matrix"):
        cn.covariance(np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"cn\.simplex needs a vector"):
        cn.simplex(1.0)


def test_a_labelled_value_is_packed_by_its_labels():
    import pandas as pd

    from cobnut.target.variables import Variable, Variables

    variables = Variables([Variable("a", (3,), ("group",), ((3, 7, 40),))])
    for value in (pd.Series([3, 2, 1], index=[40, 7, 3]), {7: 2, 3: 1, 40: 3}, pd.Series([1, 2, 3])):
        assert variables.pack({"a": value}).tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="'a' has the labels 3, 7, 40, not 3, 7, 4"):
        variables.pack({"a": {3: 0, 7: 0, 4: 0}})
