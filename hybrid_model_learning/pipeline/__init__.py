"""Logs and settings in, results out."""
