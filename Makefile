PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: book test

book: $(VENV)/.installed
	$(BIN)/poda-nb book $(if $(DATASET),--dataset "$(DATASET)")

test: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@
