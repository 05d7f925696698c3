"""The kinds of a wheel's modes. An array of modes holds indices into KINDS."""

KINDS = ("nominal", "idle", "high_load", "low_load", "stalled")
ROLLING_KINDS = ("nominal", "high_load", "low_load")
FAULT_KINDS = ("high_load", "low_load", "stalled")
