"""The kinds that the nodes report."""

from hybrid_model_learning.wheels.kinds import KINDS

KIND_NAMES = (*KINDS, "unknown")  # Indexed by the KIND_* constants of ModeEstimates.
