"""The one schema: it serves the command line, the YAML files and the reference."""
