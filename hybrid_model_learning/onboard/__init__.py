"""Estimating and learning while the rover drives. The nodes are thin shells over this."""
