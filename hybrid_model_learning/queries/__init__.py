"""Questions worth asking an operator, and the answers as evidence."""

ANSWER_ERROR = 0.02  # how often an answer about one sample is taken to be wrong
