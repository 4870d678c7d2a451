PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/hvdc-jax sweep --config=demo --workdir=runs/demo

test: .venv/installed-test
	$(BIN)/python -m pytest -n 2 --dist loadfile

# mypy and import-linter see experiments/ and configs/ as parts of the package only in an installed tree.
lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --target build/tree .
	cd build/tree && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache hvdc_jax
	cd build/tree && ../../$(BIN)/lint-imports ../../pyproject.toml

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-test: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[test]"
	touch $@ .venv/installed
