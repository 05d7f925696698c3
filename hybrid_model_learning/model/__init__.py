"""Linear probabilistic hybrid automata: modes, guards, features and sampling."""
