import numpy as np
import pytest

import cobnut as cn
from cobnut.model.density.grid import on_a_grid

rng = np.random.default_rng(0)
ITEM, PERSON = np.divmod(rng.permutation(60), 20)
X = rng.normal(size=60)


def chosen_shape(formula, rows=slice(None)):
    """The shape in which the rows reach the formula that is kept."""
    constants = {"item": ITEM[rows], "person": PERSON[rows], "x": X[rows]}

    def build(c):
        def density(theta):
            return formula(theta[:3][c["item"]] * theta[3:][c["person"]] * c["x"])

        density.shape = c["x"].shape
        return density

    return on_a_grid(build, constants, ["item", "person"], lambda: np.sin(np.arange(23.0) + 1)).shape


def test_only_complete_crossings_of_row_by_row_code_become_matrices():
    assert chosen_shape(np.sum) == (3, 20)
    assert chosen_shape(np.sum, slice(1, None)) == (59,)
    assert chosen_shape(lambda terms: np.sum(np.cumsum(terms))) == (60,)


@pytest.mark.parametrize("mean", ["a[item] * b[person] + x", "a[item] + cumsum(b[person] * x)"])
def test_a_crossed_model_has_the_density_of_its_long_form(mean):
    data = {"y": X[::-1], "x": X, "item": ITEM, "person": PERSON}
    model = cn.Model(f"y ~ dnorm({mean}, 1); a[item] ~ dnorm(0, 1); b[person] ~ dnorm(0, 1)", data)
    x = np.cos(np.arange(23.0))
    assert model.target.value(x) == pytest.approx(model.log_likelihood(x) + model.log_prior(x), rel=1e-12)
