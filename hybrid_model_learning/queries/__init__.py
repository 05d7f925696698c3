"""Questions worth asking an operator, and the answers as evidence."""
