"""The best trade-offs among several objectives."""

from collections.abc import Sequence


def pareto_front(losses: Sequence[Sequence[float]]) -> list[int]:
    """The indices of the points that no other beats, sorted by their losses. Less is better; NaN never wins."""
    import numpy as np

    if not len(losses):
        return []
    table = np.asarray(losses, dtype=float)
    left = np.lexsort(table.T[::-1])
    left = left[~np.isnan(table[left]).any(axis=1)]
    front = []
    while len(left):
        best, rest = table[left[0]], left[1:]  # nothing later in this order can beat it
        front.append(int(left[0]))
        left = rest[(table[rest] < best).any(axis=1) | (table[rest] == best).all(axis=1)]
    return front
