"""The functions that lines can call, as tables of Python templates."""

from typing import NamedTuple, TypeVar

T = TypeVar("T")


def _table(entries: dict[str, T]) -> dict[str, T]:
    return {name: entry for names, entry in entries.items() for name in names.split()}


_NUMPY_HAS = "log log2 log10 log1p expm1 sqrt sin cos tan sinh cosh tanh floor round sign square"
ELEMENTWISE = {name: f"np.{name}({{0}})" for name in _NUMPY_HAS.split()} | _table(
    {
        "abs fabs": "np.abs({0})",
        "ceiling ceil": "np.ceil({0})",
        "trunc as.integer": "np.trunc({0})",
        "asin": "np.arcsin({0})",
        "acos": "np.arccos({0})",
        "atan": "np.arctan({0})",
        "atan2": "np.arctan2({0}, {1})",
        "pow": "np.power({0}, {1})",
        "inv": "np.divide(1.0, {0})",
        "pmin fmin": "np.minimum({0}, {1})",
        "pmax fmax": "np.maximum({0}, {1})",
        "ifelse if_else": "np.where({0} != 0, {1}, {2})[()]",
        "step": "fn.indicator({0} >= 0)",
        "logit qlogis": "(np.log({0}) - np.log1p(-({0})))",
        "qnorm inv_Phi probit": "fn.normal_quantile({0})",
        "log1m": "np.log1p(-({0}))",
        "log1p_exp softplus": "np.logaddexp(0.0, {0})",
        "log_inv_logit": "links.Logit({0}).log",
        "log1m_inv_logit": "links.Logit({0}).log_complement",
        "log1m_exp": "fn.log1m_exp({0})",
        "log_diff_exp": "fn.log_diff_exp({0}, {1})",
        "log_mix": "fn.log_mix({0}, {1}, {2})",
        "lgamma": "fn.log_gamma({0})",
        "lbeta": "fn.log_beta({0}, {1})",
        "lchoose": "fn.log_multichoose({0} - ({1}) + 1.0, {1})",
    }
)
LOGS_OF_LINKED = {"log": "log", "log1m": "log_complement"}
# Functions that undo a link, and the class in `links` that remembers it.
INVERSE_LINKS = _table(
    {
        "exp": "Log",
        "inv_logit logistic plogis": "Logit",
        "Phi pnorm": "Probit",
        "inv_cloglog": "ComplementaryLogLog",
    }
)
# A link on the left of a line -> the function that is applied to the right side.
LINKS = {
    "log": "exp", "logit": "inv_logit", "probit": "Phi", "cloglog": "inv_cloglog",
    "exp": "log", "sqrt": "square", "inv": "inv", "inverse": "inv",
}  # fmt: skip
PAIRWISE = {"min": "np.minimum", "max": "np.maximum", "log_sum_exp": "np.logaddexp"}
# Each takes its operand, and then maybe the axis to work along.
SUMMARIES = {name: f"np.{name}({{}})" for name in ("sum", "prod", "mean", "median", "min", "max")}
SUMMARIES |= {"sd": "np.std({}, ddof=1)", "var": "np.var({}, ddof=1)"}
OF_KNOWN_VALUES = {"nanmean": "np.nanmean({})", "nansd": "np.nanstd({}, ddof=1)"}


class Signature(NamedTuple):
    """A letter for each axis of each argument and of the result; and those that are `mixed`.

    Axes with one letter are one axis. A single number may stand for a vector that only scales.
    """

    template: str
    axes: str
    mixed: str = ""


WHOLE_ARRAYS = _table(
    {
        "rowSums": Signature("np.sum({0}, axis=1)", "ab->a", "b"),
        "colSums": Signature("np.sum({0}, axis=0)", "ab->b", "a"),
        "rowMeans": Signature("np.mean({0}, axis=1)", "ab->a", "b"),
        "colMeans": Signature("np.mean({0}, axis=0)", "ab->b", "a"),
        "outer": Signature("np.outer({0}, {1})", "a,b->ab"),
        "diag_pre_multiply": Signature("fn.diag_pre_multiply({0}, {1})", "a,ab->ab"),
        "diag_post_multiply": Signature("np.multiply({0}, {1})", "ab,b->ab"),
        "quad_form_diag": Signature("fn.quad_form_diag({0}, {1})", "aa,a->aa"),
        "cholesky_decompose": Signature("np.linalg.cholesky({0})", "aa->aa", "a"),
        "chol": Signature("np.linalg.cholesky({0}).T", "aa->aa", "a"),
        "solve inverse": Signature("np.linalg.inv({0})", "aa->aa", "a"),
        "Chol_to_Corr multiply_lower_tri_self_transpose tcrossprod": Signature(
            "fn.times_transpose({0})", "ab->aa", "b"
        ),
        "compose_noncentered": Signature("fn.compose_noncentered({0}, {1}, {2})", "a,aa,ab->ba", "a"),
        "cov_GPL1": Signature("fn.cov_GPL1({0}, {1}, {2}, {3})", "aa,,,->aa"),
        "cov_GPL2": Signature("fn.cov_GPL2({0}, {1}, {2}, {3})", "aa,,,->aa"),
    }
)
# The functions that work within each row of X[i, ].
WITHIN_ROWS = frozenset(
    [*SUMMARIES, "log_sum_exp", "softmax", "cumsum", "cumulative_sum", "diff", "rowSums", "rowMeans"]
)
