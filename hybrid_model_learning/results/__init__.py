"""Events, summaries and their files."""
