"""What each notation means, in plain Python."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from model_gallery import DATA, GALLERY
from scipy import stats
from shared_files import SHARED, needs_shared

import cobnut as cn
from cobnut.model.languages.tilde import parse
from cobnut.model.languages.writing import written
from cobnut.target.spaces import Space

gallery = pytest.mark.parametrize("case", GALLERY.values(), ids=GALLERY)


def some_point(model, seed=1):
    free = model.target.untuned
    return free.to_user(np.random.default_rng(seed).uniform(-1, 1, free.dim))


@gallery
def test_a_model_means_what_scipy_says(case):
    model = case.model()
    assert [(v.name, v.shape) for v in model.variables] == list(case.shapes.items())
    point = some_point(model)
    likelihood, prior = case.expected(model.variables.unpack(point))
    assert model.log_likelihood(point) == pytest.approx(likelihood, rel=1e-11)
    assert model.log_prior(model.variables.unpack(point)) == pytest.approx(prior, rel=1e-11)
    terms = model.pointwise(point[None])
    if not any(np.isnan(values).any() for values in model.outcomes.values()):  # imputed cells are not scored
        assert sum(values.sum() for values in terms.values()) == pytest.approx(likelihood, rel=1e-11)
    assert {k: v.shape[1] for k, v in terms.items()} == {k: len(v) for k, v in model.outcomes.items()}


@gallery
def test_a_model_is_rebuilt_from_what_it_reports(case):
    model = case.model()
    options = json.loads(json.dumps(model.options))
    for again in (
        cn.Model(model.text, model.data, functions=model.functions, **options),
        pickle.loads(pickle.dumps(model)),
    ):
        assert again.target.outputs == model.target.outputs
        assert again.log_likelihood(some_point(model)) == model.log_likelihood(some_point(model))


@needs_shared
def test_the_course_model_works_as_pasted():
    notes = (SHARED / "sources" / "course-notes.txt").read_text()
    pasted = notes[notes.index("lm.qa <- quap(") : notes.index("precis(lm.qa)")]
    frame = pd.read_csv(SHARED / "course" / "Howell1.csv", sep=";").query("age > 18")
    model = cn.Model(pasted, frame)
    mode = {"intercept": -42.783297, "beta": 0.5680845, "sd": 4.2400813}
    assert model.log_likelihood(mode) + model.log_prior(mode) == pytest.approx(-1012.735095, abs=1e-5)


GROUPS = "y ~ dnorm(a[id], 1); a[id] ~ dnorm(0, 1)"
Y = [0.5, -1.0, 2.0, 0.1]


@pytest.mark.parametrize(
    ("ids", "labels"),
    [
        ([1, 3, 2, 1], [1, 2, 3]),
        ([0, 2, 1, 0], [0, 1, 2]),
        ([3.0, 40.0, 7.0, 3.0], [3, 7, 40]),
        ([2**60, 2**60 + 2, 2**60 + 1, 2**60], [2**60, 2**60 + 1, 2**60 + 2]),
        (["a", "c d", "b", "a"], ["a", "b", "c d"]),
        (
            pd.Categorical(["low", "high", "mid", "low"], ["low", "mid", "none", "high"]),
            ["low", "mid", "high"],
        ),
        (
            pl.Series(["low", "high", "mid", "low"], dtype=pl.Enum(["low", "mid", "high"])),
            ["low", "mid", "high"],
        ),
        (pl.Series(["x", "z", "y", "x"], dtype=pl.Categorical), ["x", "y", "z"]),
    ],
)
def test_any_kind_of_id_gives_the_same_fit_under_its_own_labels(ids, labels):
    model = cn.Model(GROUPS, {"y": Y, "id": ids})
    assert model.target.names == [f"a[{label}]" for label in labels]
    assert model.log_likelihood([1, 2, 3]) == pytest.approx(stats.norm.logpdf(Y, [1, 3, 2, 1]).sum())
    assert cn.Model(GROUPS, model.data, **model.options).variables == model.variables


@pytest.mark.parametrize(
    "form",
    [
        lambda v: np.array(v, np.float32),
        lambda v: np.array(v, np.int32),
        lambda v: np.array(v, bool),
        lambda v: np.array(v)[:, None],
        lambda v: np.repeat(v, 2)[::2],
        tuple,
        lambda v: pd.Series(v, index=[9, 8, 7, 6], dtype="Int8"),
        lambda v: pd.Series(v, dtype="boolean"),
        lambda v: pl.Series(v, dtype=pl.UInt8),
    ],
)
def test_any_form_of_a_column_gives_one_term_for_each_row(form):
    y, x = [1, 0, 0, 1], [0, 1, 1, 1]
    model = cn.Model("y ~ dnorm(b * -x / 3, 1); b ~ dnorm(0, 1)", {"y": form(y), "x": form(x)})
    assert model.log_likelihood([2]) == pytest.approx(
        stats.norm.logpdf(y, np.multiply(x, -2 / 3)).sum(), rel=1e-15
    )


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_is_copied_and_its_unused_columns_are_not_read(library):
    y = np.array(Y)
    frame = library.DataFrame({"y": y, "id": [1, 1, 2, 2], "junk": [[1], [1, 2], None, []]})
    assert set(cn.Model(GROUPS, frame).data) == {"id", "y"}
    model = cn.Model(GROUPS, {"y": y, "id": [1, 1, 2, 2]})
    y[:] = 0
    assert model.outcomes["y"].tolist() == Y


def test_a_count_of_billions_is_exact():
    model = cn.Model("k ~ dpois(m); m ~ dexp(1e-9)", {"k": [3_000_000_000]})
    assert model.log_likelihood([3e9]) == pytest.approx(-0.5 * np.log(2 * np.pi * 3e9), abs=1e-9)


def test_a_link_is_folded_into_the_density():
    model = cn.Model("k ~ dbinom(n, p); logit(p) <- a; a ~ dnorm(0, 1)", {"k": [0], "n": [1]})
    assert model.log_likelihood([820.362]) == pytest.approx(-820.362)


def test_letter_case_is_folded_only_for_names_that_are_otherwise_undefined():
    data = {"Body Weight": Y, "A": [1, 2, 3, 4], "HEIGHT": [1, 1, 0, 0]}
    model = cn.Model("body_weight ~ dnorm(a * A + height, 1); a ~ dnorm(0, 1)", data)
    assert model.target.names == ["a"]
    assert model.log_likelihood([2]) == pytest.approx(stats.norm.logpdf(Y, [3, 5, 6, 8]).sum())


@pytest.mark.parametrize(
    "effects",
    [
        "a[home] ~ dnorm(0, 1)",
        "a[team] ~ dnorm(0, 1)",
        "a ~ dnorm(0, 1)",
        "a <- z * 1; z[home] ~ dnorm(0, 1)",
    ],
)
def test_two_columns_share_one_set_of_levels(effects):
    data = {"y": Y, "home": list("bcbc"), "away": list("abcb")}
    model = cn.Model(f"y ~ dnorm(a[home] - a[away], 1); {effects}", data)
    assert [name[1:] for name in model.target.names] == ["[a]", "[b]", "[c]"]
    assert model.log_likelihood([1, 2, 4]) == pytest.approx(stats.norm.logpdf(Y, [1, 2, -2, 2]).sum())


def test_a_literal_index_is_a_label():
    model = cn.Model(f"{GROUPS}; gap <<- a[40] - a[3]", {"y": Y, "id": [3, 7, 40, 3]})
    assert model.target.with_saved(np.array([[[1.0, 2, 9]]])).tolist() == [[[1, 2, 9, 8]]]
    assert model.target.outputs.names[-1] == "gap"
    named = cn.Model(f"{GROUPS}; last <<- a['c']", {"y": Y, "id": list("cabc")})
    assert named.target.with_saved(np.array([1.0, 2, 9]))[-1] == 9


def test_the_prior_and_the_use_set_the_constraint():
    model = cn.Model(
        """y ~ dnorm(m + free + low, s[id]); binary ~ dbern(p)
        m ~ dunif(-1, 2); s[id] ~ dnorm(0, 1); p ~ dnorm(0.5, 1); c(free, low) ~ dcauchy(0, 1)""",
        {"y": Y, "id": [1, 1, 2, 2], "binary": [0, 1]},
        constraints={"low": (None, 3)},
    )
    natural = model.target.density(Space.NATURAL)
    assert natural.lower.tolist() == [-1, 0, 0, 0, -np.inf, -np.inf]
    assert natural.upper.tolist() == [2, np.inf, np.inf, 1, np.inf, 3]
    assert model.log_prior([0, -1, 1, 0.5, 0, 0]) == -np.inf


def test_ordered_text_is_numbered_in_its_own_order():
    text = "r ~ dordlogit(0, cut); cut ~ dnorm(0, 1)"
    model = cn.Model(text, {"r": ["poor", "good", "fair"]}, levels={"r": ["poor", "fair", "good"]})
    assert model.outcomes["r"].tolist() == [1, 3, 2]
    assert "1 = 'poor'" in model.notes[0]


def test_a_model_needs_no_outcome_when_it_has_no_data():
    model = cn.Model("v ~ normal(0, 3); x ~ normal(0, exp(v))", {"N": 1})
    assert model.multilevel == ("x",)


def test_a_long_sum_is_fine():
    terms = " + ".join(f"b * {k}" for k in range(2000))
    model = cn.Model(f"y ~ dnorm({terms}, 1); b ~ dnorm(0, 1)", {"y": [1999.0]})
    assert model.log_likelihood([1e-3]) == pytest.approx(stats.norm.logpdf(0))


def test_names_and_labels_stay_text():
    name = "x'); import os; #\x1b"
    data = {name: Y, "id": ["<b>", "\x1b[2J", "'", "<b>"], "np": Y}
    model = cn.Model(
        f'`{name}` ~ dnorm(`__a \\"`[id] + np * σ, 1); `__a \\"`[id] ~ dnorm(0, 1); σ ~ dexp(1)', data
    )
    assert np.isfinite(model.log_likelihood([0, 0, 0, 1]))
    assert "\x1b" not in str(model)
    assert "<b>" not in model._repr_html_()


def test_printing_shows_parameters_supports_and_the_function():
    model = cn.Model(GALLERY["imputation"].text, DATA)
    shown = str(model)
    assert "s             1      positive" in shown
    assert "2 missing values of holed are imputed as holed_impute, in rows 3, 8." in shown
    assert "s_prior = dist.dexp(1.0)" in shown
    assert "def log_posterior(theta):" in shown
    assert model.target.names[-2:] == ["holed_impute[3]", "holed_impute[8]"]


def test_only_the_elements_used_as_scales_are_positive():
    model = cn.Model("y ~ dnorm(b[1], sqrt(s)); s <- b[3]; b ~ dnorm(0, 1)", {"y": Y})
    assert model.target.density(Space.NATURAL).lower.tolist() == [-np.inf, -np.inf, 0]


def test_a_discrete_parameter_can_be_an_index_but_never_counts_from_the_end():
    model = cn.Model("y ~ dnorm(m[k], 1); k ~ dcategorical(c(0.5, 0.5))", {"y": [7], "m": [0, 7]})
    assert model.log_likelihood([2]) == pytest.approx(stats.norm.logpdf(0))
    with pytest.raises(IndexError):
        model.log_likelihood([0])


def test_a_helper_gets_integers_to_count_and_index_with():
    def power_of(base, picks, count):
        return np.array([base**k for k in range(count)])[picks]

    text = "y ~ dnorm(power_of(b, k, 3), 1); b ~ dnorm(0, 1)"
    model = cn.Model(text, {"y": [4, 1], "k": [2, 0]}, functions={"power_of": power_of})
    assert model.log_likelihood([2]) == pytest.approx(2 * stats.norm.logpdf(0))


@gallery
def test_a_model_can_be_built_from_statements(case):
    statements = parse(case.text)
    again = parse(written(statements))
    assert [outline(node) for s in again for node in (*s.targets, *s.expressions())] == [
        outline(node) for s in statements for node in (*s.targets, *s.expressions())
    ]
    model, point = cn.Model(statements, DATA, **(case.options or {})), some_point(case.model())
    assert model.target.outputs == case.model().target.outputs
    assert model.log_likelihood(point) == case.model().log_likelihood(point)


def outline(node):
    return node.kind, node.value, node.keywords, [outline(child) for child in node.children]
