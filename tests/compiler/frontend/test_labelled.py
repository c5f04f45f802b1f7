"""Columns, frames and lists mean what they mean in Python, before and after they meet a parameter."""

import linecache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracle import differences
from scipy import special, stats

import cobnut as cn

RNG = np.random.default_rng(3)
FRAME = pd.DataFrame(
    {"x": RNG.normal(2, 1, 20), "y": RNG.normal(size=20), "k": RNG.integers(0, 3, 20), "g": list("abcd") * 5},
    index=RNG.permutation(20) + 1,
)
FRAME.loc[FRAME.index[[3, 11]], "x"] = np.nan
POLARS = pl.DataFrame(
    {"x": [1.5, None, 3.0, 0.5, 2.0], "y": [0.3, -1.0, 2.0, 0.1, 0.7], "k": [0, 1, 1, 2, 0]}
)
LISTS = {
    "a": [1.0, 2.0, 4.0],
    "b": [3, 5, 6],
    "rows": [[i, i / 2] for i in range(30)],
    "long": list(range(30)),
}
POINTS = np.array([[0.7, 1.3, 0.4], [-0.6, 0.5, 2.1]])


def function_of(source):
    """`r` is a column with gaps and `f` a frame with gaps, for the tables."""
    *steps, result = source.split("; ")
    if "r" in compile("\n".join([*steps, result]), "", "exec").co_names:
        steps.insert(0, "r = d['y'] - p[0] * d['x']")
    if "f" in compile("\n".join([*steps, result]), "", "exec").co_names:
        steps.insert(0, "f = d[['x', 'y']] * p[1]")
    text = "def function(p, d):\n" + "".join(f"    {line}\n" for line in [*steps, f"return {result}"])
    name, namespace = f"<{source}>", {"np": np, "pd": pd, "special": special, "stats": stats}
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    exec(compile(text, name, "exec"), namespace)
    return namespace["function"]


def check(source, data, reference=None):
    function = function_of(source)
    target = cn.compile(function, POINTS[0], data=data)

    def plain(x):
        return function(x.copy(), data if reference is None else reference)

    for x in POINTS:
        value, gradient = target.value_and_grad(x)
        assert_allclose(value, plain(x), rtol=1e-11, equal_nan=False)
        assert_allclose(gradient, differences(plain, x, 1e-6), rtol=1e-5, atol=1e-6)


PANDAS_CASES = [
    # Frames that are made from parameters, or moved about with them
    "e = pd.DataFrame({'a': r, 'b': p[1], 'g': d.g[::-1]}); e['c'] = e.a * e.b; e.groupby('g')['c'].sum().b",
    "e = pd.DataFrame(np.outer(d.y, p), columns=list('abc')); e[['c', 'a']].sum().max() + e.values[2, 1]",
    "e = pd.DataFrame([{'a': p[k], 'n': str(k)} for k in range(3)]); e[e.n != '1'].a.std() + e.iloc[1, 0]",
    "e = pd.DataFrame([[p[0], 1], [p[1], 2]], columns=['a', 'b']); np.sin(e).sum().a + e[e.a > 0].b.sum()",
    "e = pd.DataFrame({'k': [2, 0], 'w': p[:2]}); m = d.merge(e, on='k', how='left'); (m.w * m.y).sum()",
    "e = d.assign(z=r).sort_values('y').rename(columns={'z': 'w'}).reset_index(); e.w.head(9).sum()",
    "e = pd.concat([d.assign(y=r), d]); np.nansum(e.y * np.arange(40)) + pd.concat([r, d.y]).iloc[25]",
    # On data alone
    "p[0] * (d.x.mean() + d.x.idxmax() + d.y[1] + d.x.std() + (d.x > d.x.mean()).sum())",
    "p[0] * (d.y.iloc[1:] - d.y.iloc[:-1]).sum() + p[1] * d.groupby('g').y.mean()['b']",
    "e = d.sort_values('y'); e['z'] = d.y.diff(); e.loc[e.k == 1, 'z'] = 3; (p[0] * e.z * e.y).sum()",
    # Reductions
    "r.sum() + r.mean() + r.var() + r.std(ddof=0) + r.sem() + r.count()",
    "r.min() + r.max() + r.median() + (r / 3).prod() + r.argmax() + r.idxmin()",
    "np.sum(r**2) + np.mean(r) + np.var(r) + np.std(r, ddof=1) + np.max(np.abs(r))",
    "r.cumsum().sum() + np.cumprod(r / 4).sum() + (r > 0).any() + 1 * (r > 0).all()",
    "np.isnan(r.sum(skipna=False)) + 1 * np.isnan(np.sum(r.values)) + np.isnan(np.median(r)) + p[0]",
    "np.log(d.y + p[0]).sum() + special.expit(r).mean() + np.logaddexp(0, r).sum()",
    "np.isnan(stats.norm.logpdf(r).sum()) + 1 * np.isnan(stats.norm(p[0]).logpdf(d.x).sum()) + p[1]",
    "(f.mean() ** 2).sum() + f.var().x + f.sum(axis=1).max() + np.sum(f**2) + np.std(f) + f.max()['y']",
    "(f - f.mean()).abs().sum().sum() + f.sub(d.y, axis=0).pow(2).mean(axis='columns').sum()",
    "(d[['x', 'y']] @ p[:2]).var() + d[['y', 'k']].dot(p[1:]).std()",
    "(d.y * p[0]) @ d.k + (f.T * 2).sum().max() + np.clip(r, 0, None).std()",
    # Element by element
    "r.fillna(p[1]).sum() + r.dropna().mean() + r.isna().sum() + r.clip(-1, p[1]).var()",
    "r.where(r > 0, p[2]).sum() + r.mask(d.k == 1).mean() + r.between(-1, 1).sum()",
    "d.x.pow(p[1]).fillna(0).sum() + d.y.mul(p[0]).std() + d.y.rsub(p[2]).var() + abs(r).sum()",
    "(d.g.map({'a': p[0], 'b': p[1]}) * d.y).std() + d.k.map(lambda k: k * p[2]).var()",
    "(p[d.k] * d.y).var() + np.where(d.k > 0, d.y * p[0], 0).var() + isinstance(r, pd.Series)",
    # Subscripts
    "s = d.y * p[0]; s[1] + s.iloc[1] + s.loc[[2, 5]].sum() + s[2:5].sum() + s.at[7] + f.loc[3, 'y']",
    "r[d.k == 1].mean() + r.diff().sum() + r.shift(-2).head(5).sum() + r.sort_index().cumsum().iloc[-1]",
    "(d.y[d.x > p[1]] - p[0] * d.k[d.x > p[1]]).var() + r[r > -1].count() + f[d.y > p[0]].y.sum()",
    "sum(i * d.y[i] * p[0] + d.y.iloc[i - 1] * p[1] * i for i in range(1, 21))",
    "s = d.y * p[0]; sum(i * s[i] ** 2 + s.iloc[i - 1] for i in range(1, 21)) + (1 in s) + sum(s)",
    "sum((part.y - p[0] * part.x).var() for _, part in d.groupby(np.arange(20) % 3))",
    # Writes and control flow
    "s = r; r *= p[1]; r[d.k == 0] = 1.0; r.iloc[0] += p[2]; r[4] = 2.0; s.var()",
    "s = d.y * 2; t = s; s -= p[0]; s[s < 0] = 0; t.std() + t.sum()",
    "e = d.copy(); e['m'] = r; e['m'] += 1; e['n'] = d.y.sort_index(); (e.m * e.n).mean()",
    "m = np.zeros(20); m += r; m.var()",
    "m = d.x; if p[0] > 0: m = m * p[1]; m.var() + m.sum()",
    "m = np.arange(20.0); if p[0] > 0: m = m + r; m.var() + np.sum(m * p[1])",
    "m = d.x * 0; for i in range(40): m = m / 2 + r * i; m.std()",
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", PANDAS_CASES)
def test_pandas(source):
    check(source, FRAME)


@pytest.mark.parametrize(
    "source",
    [
        "p[0] * (d['x'].mean() + d['x'].std() + d['x'].null_count() + d.filter(d['k'] > 0)['y'].sum())",
        "r.sum() + r.mean() + r.var() + r.std(ddof=0) + r.min() + r.median()",
        "np.exp(r).sum() + (r > -1).sum()",
        "r.fill_null(p[1]).sum() + r.drop_nulls().pow(2).mean() + r.cum_sum().max() + r[2] + r[1:].sum()",
        "1 * np.isnan(np.log(d['y'] * p[1]).sum()) + (r * r).filter(d['k'] > 0).sum() + f['x'].mean()",
        "f.sum().to_numpy()[0, 0] + (d[['y', 'k']] @ p[:2]).var() + (d['y'] * p[0]).dot(d['y'])",
        "m = d['x'] * 0; for i in range(40): m = m / 2 + r * i; m.std()",
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_polars(source):
    check(source, POLARS)


def test_numpy_reduces_a_column_of_polars_as_an_array():
    arrays = {name: POLARS[name].to_numpy() for name in POLARS.columns}
    check("np.sum((d['y'] - p[0] * d['k']) ** 2) + np.std(d['y'] * p[1]) + np.mean(d['y'])", POLARS, arrays)


@pytest.mark.parametrize(
    "source",
    [
        "(r - d.y.sort_index()).sum()",
        "(r.iloc[1:] - r.iloc[:-1]).sum()",
        "(f - d.y).sum().sum()",
        "r @ d.y.sort_values()",
        "r[d.y.sort_index() > 0].sum()",
        "e = d.sort_index(); e['r'] = r; e.r.sum()",
        "(d.y[d.x > p[1]] - d.y[d.x > p[0]]).sum()",
    ],
)
def test_labels_that_would_have_to_be_aligned_are_refused(source):
    with pytest.raises(cn.CompileError, match="different labels"):
        cn.compile(function_of(source), POINTS[0], data=FRAME)


@pytest.mark.parametrize(
    "source",
    [
        "np.sum((np.array(d['a'] + d['b']) - p[0]) ** 2) + np.sum(np.array(2 * d['a']) * p[1])",
        "np.sum(np.cumsum(d['a'][1:] + [p[0]])) + len(d['b'] * 3)",
        "p[0] * d['b'].index(5) + isinstance(d['a'], list)",
        "sum(np.std(row + row + [1]) * p[0] for row in d['rows'])",
        "sum(len(d['long'][i : i + 2] * 2) * p[0] for i in range(30))",
        "a = d['a'].copy(); a[0] = p[0]; a.append(p[1]); np.var(a) + (1 if d['a'] == d['b'] else 0)",
    ],
)
def test_lists_are_joined_and_repeated(source):
    check(source, LISTS)


@pytest.mark.parametrize(
    "source",
    [
        "np.sum((d['a'] - p[0] * d['b']) ** 2) + np.sum(d['a'] ** 2 / d['b']) + d['a'].mean() + d['a'] @ p",
        "np.sum(d['rows'][:, 1] * p[0]) + np.sum(-d['a'][d['b'] > 3]) + np.sum(d['rows'] @ p[:2])",
        "sum((row - p[:2]) @ row + d['long'][i] * p[2] for i, row in enumerate(d['rows']))",
        "np.sum(stats.norm.logpdf(d['a'], p[0] + 0.5 * d['b'])) + np.sum(d['a'] * d['b'] + 1) * p[1]",
    ],
)
def test_lists_still_serve_as_arrays(source):
    check(source, LISTS, {name: np.array(items) for name, items in LISTS.items()})


@pytest.mark.parametrize(
    ("source", "data"),
    [
        ("p[1] * ((~(r > 0)).sum() + (r > 0).mean() + (1 * (r <= 0)).var() + (p[2] * (r < 0)).mean())", "NA"),
        ("r[~(r > 0)].sum() + d.y[~(r > 0)].sum() * p[1] + ((r > 0) | (d.y * p[1] > 0)).mean()", "NA"),
        ("e = r if p[0] > 0 else 2 * r; p[1] * ((e > 0) & (d.y * p[1] > 0)).mean()", "NA"),
        ("d['y'].filter(~(r > 0)).sum() * p[1] + ((r > 0) | (d['y'] * p[1] < 0)).mean()", "null"),
        ("e = (d['y'] * p[0]).log(); e.max() + e.min() + p[1] * ((e > 0).sum() + (e == e).sum())", "null"),
        ("r[d.x > 2].sum() + r[~(d.x > 2)].var()", "NA"),
        ("r['2020-01-05':].sum() + r[:'2020-01-03'].sum() + r[2:5].sum()", "dates"),
        (
            "e = d.y * p[0]; p[1] * np.argsort(e)[1] + e.argsort().iloc[2] + np.maximum.accumulate(e).std()",
            "NaN",
        ),
        ("np.sum(a=r) + (d.y.abs().cumsum() * p[1]).searchsorted(2.0) + r.to_numpy(copy=True)[0]", "NaN"),
        ("e = d[['y']].copy(); e['mu'] = r; sum(e[name].sum() for name in e) * (1 + ('mu' in e))", "NaN"),
    ],
)
def test_gaps_dates_and_added_columns(source, data):
    dated = FRAME.set_axis(pd.date_range("2020", periods=len(FRAME)))
    check(source, {"NaN": FRAME, "NA": FRAME.convert_dtypes(), "null": POLARS, "dates": dated}[data])


@pytest.mark.parametrize("source", ["sum(v for v in r if v is not None)", "p[0] if r[1] is None else p[1]"])
def test_a_null_is_not_taken_for_a_number(source):
    with pytest.raises(cn.CompileError, match="missing item"):
        cn.compile(function_of(source), POINTS[0], data=POLARS)


@pytest.mark.parametrize(
    ("counts", "raises"), [(FRAME.k, True), (FRAME.k.tolist(), True), (FRAME.k.to_numpy(), False)]
)
def test_lists_and_columns_give_pythons_numbers_to_a_loop(counts, raises):
    def function(p, counts):
        caught = 0
        for count in counts:
            try:
                caught += 0 * (1 / count > p[1])
            except ZeroDivisionError:
                caught += 1
        return p[0] * caught

    assert cn.compile(function, [1.0, 1.0], data=counts).value([1, 1]) == raises * (FRAME.k == 0).sum()


@pytest.mark.parametrize(
    "source",
    [
        "(d[['x', 'y']] @ pd.Series(p[:2], ['x', 'y'])).sum() + pd.Series({'a': p[0], 'b': p[2]}).var()",
        "(r * pd.Series(p[1], d.index)).sum() + pd.Series(r, [3, 1, 99]).std() + pd.notna(r).sum() * p[0]",
        "d.apply(lambda row, k: k * row.y * p[row.k], axis=1, args=(2,)).var()",
        "d[['x', 'y']].apply(lambda column: (column * p[0]).std())['x']",
        "g = r.groupby(d.g); (g.sum() * g.mean() + g.count() * g.std() + g.min() * g.agg('max'))['b']",
        "e = np.exp(r); np.log(e / e.groupby([d.g, d.k]).transform('sum')).sum()",
        "r.groupby(d.k.sort_index(), sort=False).var(ddof=0).cumsum().sum()",
        "e = d.assign(m=r, n=lambda e: e.m**2); e.groupby('g')['n'].mean().var() * e.shape[1]",
        "e = d.assign(y=r); s = e[e.k == 1]; (s.y * s.x).sum() + e.loc[e.k == 0, 'y'].std() + e.at[1, 'y']",
        "e = d.assign(y=r); c = e.copy(); c['y'] = 2 * c.y; c.iloc[2:].y.sum() * e.y.sum()",
        "e = d.copy(); y = e.y; e.loc[e.k == 1, 'y'] = r; e.loc[2, 'z'] = p[1]; (e.y * y).sum() + e.z.mean()",
        "sum(part.m.var() * len(key) for key, part in d.assign(m=r).groupby(['g']))",
        "e = d.assign(v=0.0); for i in range(2, 21): e.loc[i, 'v'] = p[0] * e.at[i - 1, 'v'] + p[1]; e.v[20]",
        "b = pd.Series(p, list('abc')); b[d.g[d.g < 'd']].var() + d.g.map(b).sum() * b.c",
        "e = d.copy(); at = e.loc; e['y'] = r; at[1, 'y']",
        "e = {'a': p[0], 'b': p[1]}; del e['a']; sum(e.values())",
    ],
)
def test_columns_are_made_added_and_grouped(source):
    check(source, FRAME)


def test_a_write_that_would_add_a_row_is_refused():
    with pytest.raises(cn.CompileError, match="add a row"):
        cn.compile(function_of("r[99] = p[1]; r.sum()"), POINTS[0], data=FRAME)


def test_a_list_that_is_compared_with_a_number_is_refused():
    with pytest.raises(cn.CompileError, match="compares a whole list"):
        cn.compile(function_of("p[0] * np.sum(d['b'] == 3)"), POINTS[0], data=LISTS)


def test_a_sum_of_squares_that_may_skip_rows_is_still_reduced_to_statistics():
    frame = pd.DataFrame(RNG.normal(size=(500, 2)), columns=["x", "y"])
    assert "500 squares" in cn.compile(function_of("-(r**2).mean()"), POINTS[0], data=frame).explain()


@pytest.mark.parametrize(
    "move", ["sort_values('z')", "merge(e, on='z')", "set_index('z')", "drop_duplicates()", "dropna()"]
)
def test_rows_cannot_be_moved_by_a_column_that_depends_on_parameters(move):
    with pytest.raises(cn.CompileError):
        cn.compile(function_of(f"e = d.assign(z=d.y * p[0]); e.{move}.y.iloc[0]"), POINTS[0], data=FRAME)


def test_a_frame_with_an_added_column_is_not_changed_as_a_whole():
    function = function_of("e = pd.DataFrame({'a': p}); other = e; e *= 2; other.a.sum()")
    with pytest.raises(cn.CompileError, match="in place"):
        cn.compile(function, POINTS[0], data=FRAME)
