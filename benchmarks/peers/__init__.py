"""The libraries that the benchmarks measure against. `client.py` says how to run them."""
