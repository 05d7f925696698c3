"""The rover presets, as package data."""
