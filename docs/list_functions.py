"""Rewrite the list of library functions at the end of functions.md: `python docs/list_functions.py`."""

import re
from pathlib import Path

from cobnut.compiler.frontend import registry
from cobnut.distributions.scipy_stats import JOINT, UNIVARIATE

PAGE = Path(__file__).with_name("functions.md")
MARK = "<!-- What follows is written by docs/list_functions.py. -->\n"
_SPELLINGS = {"numpy.lib._index_tricks_impl.AxisConcatenator.__getitem__": "numpy.r_"}
_HEADINGS = {
    "builtins": "built in",
    "numpy.ndarray": "array methods",
    "pandas.table": "methods of columns and frames",
}


def listing():
    registry.load_all()
    groups = {"scipy.stats": {*UNIVARIATE, *JOINT}, "numpy": {"c_"}}
    methods = [owner if name == "__call__" else f"{owner}.{name}" for owner, name in registry.METHODS]
    for name in [*registry.BY_NAME, *(name for name in methods if not name.startswith("scipy.stats"))]:
        name = _SPELLINGS.get(name, name)
        module, function = re.fullmatch(
            r"(numpy\.ndarray|pandas\.table|[a-z_.]+?)\.((?:[A-Z]\w*\.)?\w+)", name
        ).groups()
        if not module.startswith(("cobnut", "builtins.")):
            groups.setdefault(module, set()).add(function)
    rows = [
        f"| {_HEADINGS.get(module, f'`{module}`')} | {', '.join(f'`{n}`' for n in sorted(names))} |\n"
        for module, names in sorted(groups.items())
    ]
    return "".join(["\n| From | Functions |\n|---|---|\n", *rows])


def updated_page():
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + listing()


if __name__ == "__main__":
    PAGE.write_text(updated_page(), encoding="utf-8")
