"""MVU: orders the points along the line that best unfolds their neighbourhood graph.

Maximum variance unfolding pulls the points as far apart as it can while no two neighbours
separate. Beyond `landmarks` points, each point is a fixed mix of that many landmarks, so that the
semidefinite programme stays small.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import null_space
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.unordered.linear import Estimate, regress

_NEIGHBOURS = 5


def fit_mvu(points: Floats, positions: Floats) -> Estimate:
    """Least squares on the points in the order of their `positions`."""
    ordered = points[np.argsort(positions)]
    return regress(ordered[:-1], ordered[1:])


def unfold(points: Floats, landmarks: int = 20) -> Floats:
    """Each point's position along the unfolding's main axis. Its sign means nothing."""
    distinct, copies = np.unique(points, axis=0, return_inverse=True)
    neighbours = KDTree(distinct).query(distinct, min(_NEIGHBOURS + 1, len(distinct)))[1][:, 1:]
    edges = _connected_edges(distinct, neighbours)
    lengths = np.linalg.norm(distinct[edges[0]] - distinct[edges[1]], axis=1)
    mixes = _landmark_mixes(distinct, edges, lengths, landmarks)
    # An orthonormal basis of the centred embeddings makes the variance a plain trace.
    mixes = mixes @ null_space(mixes.sum(axis=0)[None])
    basis = np.linalg.qr(mixes)[0]
    gram = _widest_gram((basis[edges[0]] - basis[edges[1]]) / lengths[:, None])
    values, vectors = np.linalg.eigh(gram)
    return (basis @ vectors[:, -1] * np.sqrt(values[-1]))[copies.ravel()]


def _connected_edges(points: Floats, neighbours: Ints) -> Ints:
    """Edges to neighbours, and the shortest bridges: loose parts would fly apart without bound."""
    count = len(points)
    edges = np.stack([np.repeat(np.arange(count), neighbours.shape[1]), neighbours.ravel()])
    parts = connected_components(
        _adjacency(edges, count, np.ones(neighbours.size)), directed=False
    )[1]
    while np.ptp(parts):
        inside, outside = np.flatnonzero(parts == parts[0]), np.flatnonzero(parts != parts[0])
        gaps, nearest = KDTree(points[inside]).query(points[outside])
        near, far = inside[nearest[gaps.argmin()]], outside[gaps.argmin()]
        edges = np.column_stack([edges, (near, far)])
        parts[parts == parts[far]] = parts[0]
    return np.unique(np.sort(edges, axis=0), axis=1)


def _adjacency(edges: Ints, count: int, weights: Floats) -> sparse.csr_matrix:
    return sparse.csr_matrix((weights, tuple(edges)), (count, count))


def _landmark_mixes(points: Floats, edges: Ints, lengths: Floats, landmarks: int) -> Floats:
    """[point, landmark]: the mixes that strain the edges least when a landmark moves."""
    count = len(points)
    if count <= landmarks:
        return np.eye(count)
    energy = laplacian(_adjacency(edges, count, lengths**-2), symmetrized=True).tocsr()
    chosen = _farthest_points(points, landmarks)
    others = np.setdiff1d(np.arange(count), chosen)
    mixes = np.empty((count, landmarks))
    mixes[chosen] = np.eye(landmarks)
    pull = energy[others][:, chosen].toarray()
    mixes[others] = -splu(energy[others][:, others].tocsc()).solve(pull)
    return mixes


def _farthest_points(points: Floats, count: int) -> list[int]:
    chosen, gaps = [0], np.full(len(points), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, np.sum((points - points[chosen[-1]]) ** 2, axis=1))
        chosen.append(int(gaps.argmax()))
    return chosen


def _widest_gram(stretches: Floats) -> Floats:
    """The positive semidefinite G of greatest trace with s' G s ≤ 1 for each row s.

    Few of the constraints bind, so only those that a solution has broken are given to the solver.
    """
    # Whitened stretches make the programme well conditioned.
    _, strengths, axes = np.linalg.svd(stretches, full_matrices=False)
    whiten = axes.T / strengths
    whitened, gain = stretches @ whiten, np.diag((strengths[-1] / strengths) ** 2)
    strain = np.sum(whitened**2, axis=1)
    batch = 8 * len(gain)
    active = np.argsort(-strain)[:batch]
    while True:
        gram = _solve(gain, whitened[active], len(stretches))
        strain = np.sum(whitened @ gram * whitened, axis=1)
        strain[active] = 0
        broken = np.argsort(-strain)[: min(batch, int(np.sum(strain > 1.01)))]
        if not len(broken):
            return whiten @ gram @ whiten.T
        active = np.concatenate([active, broken])


def _solve(gain: Floats, stretches: Floats, most_trace: float) -> Floats:
    import scs

    # SCS takes a symmetric matrix as its triangle, with √2 on the entries off the diagonal.
    rows, columns = np.triu_indices(len(gain))
    scale = np.where(rows == columns, 1.0, np.sqrt(2))
    # The bound on the trace is the sum of all the constraints, so it excludes nothing.
    limits = np.vstack(
        [stretches[:, rows] * stretches[:, columns] * scale, (rows == columns) / most_trace]
    )
    problem = {
        "A": sparse.vstack([sparse.csc_matrix(limits), -sparse.eye(len(rows))], format="csc"),
        "b": np.concatenate([np.ones(len(limits)), np.zeros(len(rows))]),
        "c": -gain[rows, columns] * scale,
    }
    cones = {"l": len(limits), "s": [len(gain)]}
    solution = scs.solve(problem, cones, verbose=False, eps_abs=1e-3, eps_rel=1e-3, max_iters=5000)
    gram = np.empty(gain.shape)
    gram[rows, columns] = gram[columns, rows] = solution["x"] / scale
    return gram
