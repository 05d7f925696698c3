"""The kinds of mode that a wheel can be in, for programs to act on."""

KINDS = ("nominal", "idle", "high_load", "low_load", "stalled")
