PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: book lab check test lint types pytest

book: $(VENV)/.installed
	$(BIN)/poda-nb book $(if $(DATASET),--dataset "$(DATASET)")

# The copies are the reader's own, so one that exists is never replaced.
lab: $(VENV)/.installed
	test -x $(BIN)/jupyter-lab || $(BIN)/python -m pip install --quiet jupyterlab
	mkdir -p lab
	for file in notebooks/*.ipynb; do test -e "lab/$${file##*/}" || cp "$$file" lab; done
	$(BIN)/jupyter-lab --ServerApp.root_dir=. lab/quickstart.ipynb

# mypy uses one core, so it runs beside the tests.
check: lint
	$(MAKE) --no-print-directory --jobs 2 types pytest TESTS='-m "not long"'

test: lint
	$(MAKE) --no-print-directory --jobs 2 types pytest

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: $(VENV)/.installed
	$(BIN)/mypy

pytest: $(VENV)/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal $(TESTS)

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@
