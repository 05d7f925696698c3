"""The simulated rover and the papers' scenarios."""
