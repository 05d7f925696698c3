"""The best spanning arborescence of a complete directed graph, root included, in O(N²).

This is Edmonds' algorithm in Tarjan's form. A path grows backwards along the cheapest entering
edges, and each cycle that it closes contracts into a group, until one group holds every node.
"""

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.compiled import lean_kernel, step

# What is recorded for each group; groups below N are single nodes. FIRST counts the nodes visited
# before it, its cheapest entering edge runs from SOURCE to TARGET, and it contracts into OUTER.
_FIRST, _SOURCE, _TARGET, _OUTER = range(4)
_INSIDE = -np.inf  # The cost of an edge from within the group, which survives every merge.


def minimum_arborescence(costs: Floats, overwrite: bool = False) -> Ints:
    """Each node's parent, or −1 for the root, where `costs[i, j]` is that of j being i's parent.

    Costs must be finite, and the diagonal has no effect. Negate weights for the maximum. With
    `overwrite` the costs must not be negative, and serve as scratch.
    """
    count = len(costs)
    groups, prices = np.full((2 * count, 4), -1), np.zeros(2 * count)
    path, rows, parents = np.full((3, count), -1)
    # A group keeps its cheapest edge from each node in the row of its first node.
    entering = np.ascontiguousarray(costs if overwrite else costs - min(costs.min(), 0), float)
    targets = np.empty((count, count), np.int32)  # By depth on the path: most is never touched.
    last = _contract(entering, targets, groups, prices, path, rows)
    _expand(groups, prices, last, parents)
    return parents


@lean_kernel
def _contract(
    entering: Floats, targets: Ints, groups: Ints, prices: Floats, path: Ints, rows: Ints
) -> int:
    count = len(entering)
    source, seen, depth, newest = 0, 0, -1, count - 1
    while True:
        if groups[source, _FIRST] < 0:  # A new node lengthens the path.
            depth += 1
            path[depth], rows[depth], groups[source, _FIRST] = source, source, seen
            seen += 1
            for node in range(count):  # Rounding may have left a cost just below zero.
                entering[source, node], targets[depth, node] = abs(entering[source, node]), source
            entering[source, source] = _INSIDE
        else:  # The path has met itself. Edges into the cycle now cost what they add to it.
            newest += 1
            paid = prices[path[depth]]
            while groups[path[depth], _FIRST] > groups[source, _FIRST]:
                groups[path[depth], _OUTER] = newest
                depth -= 1
                own, above = entering[rows[depth]], entering[rows[depth + 1]]
                _merge(own, targets[depth], prices[path[depth]], above, targets[depth + 1], paid)
                paid = 0.0
            groups[path[depth], _OUTER] = newest
            groups[newest, _FIRST] = groups[path[depth], _FIRST]
            path[depth] = newest
        if seen == count and depth == 0:
            return newest
        source, group = _cheapest(entering[rows[depth]]), path[depth]
        groups[group, _SOURCE], groups[group, _TARGET] = source, targets[depth, source]
        prices[group] = entering[rows[depth], source]


@step
def _merge(
    costs: Floats,
    targets: Ints,
    paid: float,
    others: Floats,
    other_targets: Ints,
    other_paid: float,
) -> None:
    for node in range(len(costs)):
        own, other = costs[node] - paid, others[node] - other_paid
        own_target, other_target = targets[node], other_targets[node]
        costs[node] = other if other < own else own
        targets[node] = other_target if other < own else own_target


@step
def _cheapest(costs: Floats) -> int:
    # Floats that are not negative sort as their bits do, and above them come the negative ones.
    # The least of integers vectorises, where that of floats does not.
    bits, least, source = costs.view(np.uint64), ~np.uint64(0), 0
    for node in range(len(bits)):
        least = min(least, bits[node])
    for node in range(len(bits)):
        source = max(source, node if bits[node] == least else 0)
    return source


@lean_kernel
def _expand(groups: Ints, prices: Floats, last: int, parents: Ints) -> None:
    # A root needs no entering edge, so it saves the price of every group that holds it.
    root = len(parents) - 1
    for group in range(last - 1, -1, -1):
        prices[group] += prices[groups[group, _OUTER]]
        if group < len(parents) and prices[group] >= prices[root]:
            root = group
    # From the outside in, each group keeps its edge unless an outer one already enters it.
    for group in range(last, -1, -1):
        if group == last:
            inner = root
        elif groups[group, _SOURCE] >= 0:
            inner = groups[group, _TARGET]
            parents[inner] = groups[group, _SOURCE]
        else:
            continue
        while inner != group:
            groups[inner, _SOURCE] = -1
            inner = groups[inner, _OUTER]
