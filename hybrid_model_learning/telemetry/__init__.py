"""Signals, time alignment, bags and tables."""
