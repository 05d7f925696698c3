VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test test-library test-nodes test-oldest ros-build lint browser reference

demo: $(VENV)/runtime
	$(BIN)/hml demo --out out/demo

# ROS 2 is set up beside the library's tests. The nodes run in real time, so they get the cores after.
test:
	$(MAKE) --no-print-directory -j2 test-library ros-build
	.ci/ros test

test-oldest: browser
	python3 -m venv .venv-oldest
	.venv-oldest/bin/pip install -q -e '.[test]' 'numpy==1.26.*' 'scipy==1.11.*'
	.venv-oldest/bin/pytest -q -n 2

test-nodes: ros-build
	.ci/ros test

ros-build:
	.ci/ros build

test-library: lint browser
	$(BIN)/pytest -q -n 2

# The report's tests drive Debian's Chromium. Only root gets it installed unasked.
browser:
	@command -v chromium >/dev/null || if [ "$$(id -u)" = 0 ]; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core; \
	else echo "The report's tests need Chromium: sudo apt-get install chromium" >&2; exit 1; fi

lint: $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

reference: $(VENV)/runtime
	$(BIN)/python scripts/write_reference.py > docs/reference.md

$(VENV)/runtime: setup.py
	python3 -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/tools: $(VENV)/runtime
	$(BIN)/pip install -q -e '.[test]'
	touch $@
