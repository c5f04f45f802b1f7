"""NUTS transitions compiled afresh, so that they take in whatever a test has patched."""

import numpy as np

from cobnut.compiler.runtime.kernel import unchecked_kernel
from cobnut.inference.nuts import halving, kernel
from cobnut.inference.nuts.integrator import POSITION, Integrator, new_point
from cobnut.inference.nuts.metric import unit_metric
from cobnut.inference.nuts.reflection import margin_of
from cobnut.inference.nuts.tree import Trajectory
from cobnut.inference.runner.stream import seed_words


def never_looking_back(*arguments):
    leaf = halving.next_leaf(*arguments)
    return halving.Leaf(leaf.status, leaf.energy, leaf.n_leapfrog, leaf.halvings, True)


def fresh_advance():
    def advance(*arguments):
        return kernel.advance.python(*arguments)

    return unchecked_kernel(advance)


def _move(points, metric, address, workspace, walls, pace, words):
    integrator = Integrator(metric, address, workspace, walls.mirror(metric) if walls else None)
    tree = Trajectory(integrator, pace.max_depth)
    for k in range(len(points)):
        integrator.refresh_force(points[k])
        for _ in range(10):
            tree.transition(points[k], pace, 1.0, words)


def after_transitions(target, starts, pace, metric=None, reflects=False):
    """Where ten transitions take each start. Independent draws of the target must stay so."""
    program = target.density().program
    entry = program.entry("gradient")
    workspace, words = entry.workspace(), seed_words(np.random.SeedSequence(0))
    points = np.array([new_point(start, *program.value_and_grad(start)) for start in starts])
    metric = metric or unit_metric(target.dim)
    margin = margin_of(program) if reflects else None
    walls = margin.walls if margin else ()
    unchecked_kernel(_move)(points, metric, entry.address, workspace.address, walls, pace, words)
    return points[:, POSITION, 1 : 1 + target.dim]
