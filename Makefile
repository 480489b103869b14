PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := -m pip install --disable-pip-version-check --constraint constraints.txt
WHEEL_VENV := build/wheel-venv

.PHONY: lab install test test-code test-notebooks test-browser tutorials book lint

# ARGS goes to JupyterLab. --allow-root is for containers; it still listens on localhost only, with a token.
lab: $(VENV)/.has-test
	$(BIN)/jupyter-lab --allow-root --LabApp.default_url=/lab/tree/tutorials/00_start.ipynb $(filter-out --allow-root,$(ARGS))

install: $(VENV)/.has-test

test: test-code test-notebooks

test-code: $(VENV)/.has-test
	$(BIN)/pytest

test-notebooks: $(VENV)/.has-test
	$(BIN)/pytest --nbval solutions/
	$(BIN)/pytest --nbval tutorials/

# Installs a wheel in an environment of its own, and works an exercise in Chromium, which must be on the PATH.
test-browser: $(VENV)/.has-dev
	rm -rf build/wheel
	$(BIN)/python -m build --outdir build/wheel
	$(BIN)/python -m venv $(WHEEL_VENV)
	$(WHEEL_VENV)/bin/python -m pip uninstall --quiet --yes gemsedu
	$(WHEEL_VENV)/bin/python $(INSTALL) --quiet build/wheel/*.whl
	GEMSEDU_COMMAND=$(abspath $(WHEEL_VENV))/bin/gemsedu $(BIN)/pytest tests/browser

tutorials: $(VENV)/.has-test
	$(BIN)/python -m gemsedu.course.generate $(ONLY)

book: $(VENV)/.has-dev
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet book book/_build/html
	@echo "Open book/_build/html/index.html"

lint: $(VENV)/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 12) or sys.exit("gemsedu needs Python 3.12 or newer. Name one: make lab PYTHON=python3.15")'
	@$(PYTHON) -c 'import sys; sys.platform == "linux" or sys.exit("Triton runs on Linux only. See book/install.md for macOS and Windows.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python $(INSTALL) --editable '.[$*]'
	touch $@
