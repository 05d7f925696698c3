"""The `hml` command."""
