"""Learns hybrid models of a rover's wheels, or of any system that switches between modes."""
