"""The shape of the package's imports, counting lazy ones and those for type checkers."""

import subprocess
import sys
from collections import defaultdict

import grimp
import numpy as np
from scipy.sparse.csgraph import connected_components

from cobnut.results import shortcuts


def crossing_circles(graph):
    """Each set of modules that all import each other, unless it lies within one folder."""
    modules = sorted(graph.modules)
    imports = np.array(
        [[graph.direct_import_exists(importer=a, imported=b) for b in modules] for a in modules]
    )
    circles = defaultdict(list)
    for module, number in zip(modules, connected_components(imports, connection="strong")[1], strict=True):
        circles[number].append(module)

    def folder(module):
        return module if graph.find_children(module) else module.rpartition(".")[0]

    return [circle for circle in circles.values() if len(set(map(folder, circle))) > 1]


def test_no_circle_crosses_a_package():
    assert crossing_circles(grimp.build_graph("cobnut", cache_dir=None)) == []


def test_a_circle_through_a_subpackage_is_found():
    graph = grimp.ImportGraph()
    for importer, imported in [("p.a", "p.b"), ("p.b", "p.a"), ("p.c", "p.q.d"), ("p.q.d", "p.c")]:
        graph.add_import(importer=importer, imported=imported)
    assert crossing_circles(graph) == [["p.c", "p.q.d"]]


def test_every_shortcut_leads_to_a_function():
    assert {*shortcuts.HOMES, "Canvas"} == {*shortcuts.__annotations__}
    assert all(callable(getattr(shortcuts, name)) for name in shortcuts.HOMES)


def test_importing_the_package_does_not_load_numpy():
    subprocess.run(
        [sys.executable, "-c", "import sys, cobnut; assert 'numpy' not in sys.modules"], check=True
    )


SMALL_FIT = """
import sys
import numpy as np
import cobnut as cn

y = np.linspace(0, 1, 60) ** 2
cn.nuts(lambda p: -np.sum(np.abs(y - p[0]) ** 3), [0.0], seed=1, progress=False)
print(*sys.modules)
"""


def test_a_small_fit_loads_only_what_it_uses():
    for _ in range(2):  # the first may compile the sampler, which uses more of the library
        run = subprocess.run([sys.executable, "-c", SMALL_FIT], check=True, capture_output=True, text=True)
    unused = "numpy.ma", "scipy", "pandas", "cobnut.library.linalg", "cobnut.compiler.frontend.higher_order"
    assert set(run.stdout.split()).isdisjoint(unused)


ON_DEMAND = """
import numpy as np
import scipy.linalg, scipy.ndimage, scipy.signal, scipy.spatial, scipy.special
from cobnut.compiler.frontend import registry
from cobnut.compiler.frontend.calling.calls import _may_be_provided

registry.find(print)
before = set(registry.BY_NAME)
registry.search(object())
later = {name: entry for name, entry in registry.BY_NAME.items() if name not in before}
# A module's own helpers are registered before anything can call them.
later = {name: entry for name, entry in later.items() if not name.startswith("cobnut.")}
functions = [*filter(None, map(registry._resolve, later)), np.vectorize(abs), np.poly1d([1, 2])]
assert len(functions) > 150 and all(map(_may_be_provided, functions))
assert not any(entry.always for entry in later.values())
"""


def test_a_call_finds_each_entry_that_is_provided_on_demand():
    subprocess.run([sys.executable, "-c", ON_DEMAND], check=True)
