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
