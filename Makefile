VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/runtime
	$(BIN)/hml demo --out out/demo

test: lint
	$(BIN)/pytest -q -n 2

lint: $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/runtime: setup.py
	python3 -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/tools: $(VENV)/runtime
	$(BIN)/pip install -q -e '.[test]'
	touch $@
