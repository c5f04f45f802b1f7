"""Properties that hold for every generated model. None is statistical: each compares exact values."""

import numpy as np
import pytest
from generated_models import OUTCOMES, TERMS, Case
from numpy.testing import assert_allclose
from row_interpreter import ByRow, Keyed

KINDS = [{"term": name} for name in TERMS] + [{"outcome": name} for name in OUTCOMES]
CLOSE = {"rtol": 1e-9, "atol": 1e-9}


def evaluated(case):
    """The log likelihood, the log prior and the links, at the case's point."""
    model, point = case.model(), case.arrays()
    assert {v.name: v.shape for v in model.variables} == {name: x.shape for name, x in point.items()}
    for name, value in case.point.items():
        if isinstance(value, Keyed):
            assert list(map(list, model.variables[name].coords[: len(value.labels)])) == list(value.labels)
    links = model.link(model.variables.pack(point)[None], names=case.links)
    return model.log_likelihood(point), model.log_prior(point), {name: links[name][0] for name in case.links}


def agrees_with_the_interpreter(case, remade):
    likelihood, prior, links = evaluated(case)
    slow = case.interpreter()
    assert_allclose(likelihood + prior, slow.total(case.data) + slow.total(case.point), **CLOSE)
    if not any(
        name.endswith("_impute") for name in case.point
    ):  # an imputed value's term is in neither alone
        assert_allclose(likelihood, slow.total(case.data), **CLOSE)
    for name, values in links.items():
        assert_allclose(values, slow.link(name), **CLOSE, strict=True)


def assert_same(case, other):
    likelihood, prior, links = evaluated(case)
    *densities, other_links = evaluated(other)
    assert_allclose(densities, [likelihood, prior], **CLOSE)
    for name, values in links.items():
        assert_allclose(other_links[name], values[other.order], **CLOSE, strict=True)


def ignores_the_order_of_rows(case, remade):
    if not case.is_sequence:
        assert_same(case, remade(shuffled=True))


def ignores_the_names_of_levels(case, remade):
    assert_same(case, remade(spelling=1))


def predicts_any_rows_as_fitted(case, remade):
    model, rng = case.model(), np.random.default_rng(0)
    # A latent for each row is drawn anew unless it is given, and so is a missing predictor.
    latents = {name: np.array(value) for name, value in case.point.items() if isinstance(value, ByRow)}
    gaps = {value.labels[0][0] - 1 for name, value in case.point.items() if name.endswith("_impute")}
    whole = [row for row in range(case.n) if row not in gaps]
    # As many draws as rows, so that those axes too could be confused.
    first = model.variables.pack(case.arrays())
    draws = np.vstack([first, model.prior_draws(max(case.n - 1, 1), rng)])
    for name in latents:
        draws[:, model.variables.slices[name]] = latents[name]
    fitted = model.link(draws, names=case.links)
    for rows in [whole, whole[::-1], *(rng.choice(whole, size) for size in (1, 2, 3, case.n))]:
        new = case.table(rows)
        for name, values in latents.items():
            new[name] = values[rows]
        for name, values in model.link(draws, new, names=case.links, rng=rng).items():
            assert_allclose(values, fitted[name][:, rows], **CLOSE, strict=True, err_msg=f"rows {rows}")


PROPERTIES = [
    agrees_with_the_interpreter,
    ignores_the_order_of_rows,
    ignores_the_names_of_levels,
    predicts_any_rows_as_fitted,
]


def check(holds, kind, seed):
    seed += 100_000 * KINDS.index(kind)
    case = Case(seed, **kind)
    try:
        holds(case, lambda **change: Case(seed, **kind, **change))
    except Exception as error:
        error.add_note(f"Case({seed}, **{kind}):\n{case}")
        raise


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "seeds", [range(8), pytest.param(range(8, 100), marks=pytest.mark.slow)], ids=["few", "many"]
)
@pytest.mark.parametrize("kind", KINDS, ids=[*TERMS, *OUTCOMES])
@pytest.mark.parametrize("holds", PROPERTIES)
@pytest.mark.slow
def test_a_generated_model(holds, kind, seeds):
    for seed in seeds:
        check(holds, kind, seed)
