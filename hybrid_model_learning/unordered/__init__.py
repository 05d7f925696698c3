"""Dynamics from snapshots that have no order, after Huang and Schneider (ICML 2009)."""

from hybrid_model_learning.unordered.learn import SnapshotDynamics, learn_unordered
from hybrid_model_learning.unordered.linear import sample_snapshots
from hybrid_model_learning.unordered.scores import cosine_score, matrix_error

__all__ = [
    "SnapshotDynamics",
    "cosine_score",
    "learn_unordered",
    "matrix_error",
    "sample_snapshots",
]
