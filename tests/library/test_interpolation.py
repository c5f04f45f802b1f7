"""SciPy's interpolators, built on data or on parameters, against SciPy in value and gradient."""

import numpy as np
import pytest
from oracle import check_array
from scipy import interpolate as si

from cobnut.compiler.program import Program

RNG = np.random.default_rng(3)
GRID, OTHER = np.sort(np.r_[0, 1, RNG.random(7)]), np.linspace(0, 1, 6)
Y, TABLE = RNG.normal(size=9), RNG.normal(size=(9, 6))
X = np.array([0.13, 0.52, 0.97, 0.31, 0.74, 0.44, 0.23, 0.66, 0.85])
TCK = si.splrep(GRID, Y)
CURVES = {
    **{
        kind: si.interp1d(GRID, Y, kind, fill_value="extrapolate")
        for kind in ("linear", "nearest", "zero", "quadratic", "cubic")
    },
    **{
        kind: si.interp1d(GRID, Y, kind, bounds_error=False, fill_value=(1, 2))
        for kind in ("previous", "next")
    },
    "rows": si.interp1d(GRID, TABLE.T, bounds_error=False, fill_value=0.0),
    "cubic rows": si.interp1d(GRID, TABLE, "cubic", axis=0, fill_value="extrapolate"),
    "spline": si.CubicSpline(GRID, Y),
    "spline rows": si.CubicSpline(GRID, TABLE.T, axis=1),
    "periodic": si.CubicSpline(GRID, np.r_[Y[:-1], Y[0]], bc_type="periodic"),
    "pchip": si.PchipInterpolator(GRID, Y),
    "b-spline": si.make_interp_spline(GRID, Y, k=5),
    "smoothing": si.UnivariateSpline(GRID, Y, s=1, ext=3),
}


@pytest.mark.parametrize("name", CURVES)
@pytest.mark.slow
def test_curve_built_on_data(name):
    curve = CURVES[name]
    check_array(lambda x: np.append(curve(1.5 * x - 0.25), curve(x[0])), X, rtol=1e-8)


SURFACES = {
    method: si.RegularGridInterpolator((GRID, OTHER), TABLE, method) for method in ("linear", "cubic")
}
SHEET = si.RectBivariateSpline(GRID, OTHER, TABLE)
FUNCTIONS = {
    "derivatives": lambda x: CURVES["spline"](x, 1) + si.splev(x, TCK, der=2),
    "point": lambda x: SURFACES["linear"]([x[0], x[1]]) + SURFACES["linear"]((x[2], 0.5)),
    "points": lambda x: SURFACES["cubic"](np.column_stack([x, x[::-1]])),
    "sheet": lambda x: SHEET.ev(x[0], x[1]) + SHEET(x[2], OTHER),
    "table of parameters": lambda x: si.interpn((GRID, OTHER), x[:, None] * TABLE, (0.3, x[:2])),
    "line through parameters": lambda x: si.interp1d(x, x * Y)(np.linspace(0.2, 0.9, 5)),
    "cubic through parameters": lambda x: si.interp1d(GRID, x, kind="cubic")(OTHER),
    "natural": lambda x: si.CubicSpline(GRID * (1 + x[0]), x, bc_type="natural")(OTHER),
    "clamped": lambda x: si.CubicSpline(GRID, x, bc_type="clamped")(x),
    "univariate": lambda x: si.InterpolatedUnivariateSpline(GRID, x)(OTHER + 0.1),
    "coefficients": lambda x: si.BSpline(TCK[0], x, 3)(OTHER),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_other_uses(name):
    check_array(FUNCTIONS[name], X, rtol=1e-8)


def test_a_point_out_of_range_raises_as_in_scipy():
    line = si.interp1d(GRID, Y)
    with pytest.raises(ValueError, match=r"(?s)interpolation range.*line\(x\[0\]\)"):
        Program(lambda x: line(x[0]), 1).value([1.5])
