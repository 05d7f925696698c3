"""Given data: statistics, the M-step, EM, starts and structure."""
