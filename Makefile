VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test test-library test-nodes ros-build lint

demo: $(VENV)/runtime
	$(BIN)/hml demo --out out/demo

# ROS 2 is set up beside the library's tests. The nodes run in real time, so they get the cores after.
test:
	$(MAKE) --no-print-directory -j2 test-library ros-build
	.ci/ros test

test-nodes: ros-build
	.ci/ros test

ros-build:
	.ci/ros build

test-library: lint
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
