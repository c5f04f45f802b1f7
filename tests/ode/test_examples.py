import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["population_pk", "epidemic", "binding_dae"])
@pytest.mark.slow
def test_an_example_recovers_its_simulated_truth(name):
    """Fifteen values within four posterior standard deviations: a false alarm in about 1,000 data sets."""
    script = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    fit = script["fit"]
    for label, value in script["truth"].items():
        assert abs(fit[label].mean() - value) < 4 * fit[label].std() < 2 * value
    assert fit.convergence.rhat.max() < 1.05
