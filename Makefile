PYTHON ?= python3
BIN := .venv/bin
DEMO := sweep --config=demo --workdir=runs/demo

.PHONY: demo model valve-model test lint wheel wheel-demo

demo: .venv/installed
	$(BIN)/hvdc-jax $(DEMO)

# Simulates, trains and measures the model that ships.
model: .venv/installed
	$(BIN)/python -m hvdc_jax.station.building

# The same for the two networks that judge a valve from its voltages.
valve-model: .venv/installed
	$(BIN)/python -m hvdc_jax.station.valve_building

test: .venv/installed-test
	$(BIN)/python -m pytest -n 2 --dist loadfile

# mypy and import-linter see experiments/ and configs/ as parts of the package only in an installed tree.
lint: wheel
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --target build/tree dist/*.whl
	cd build/tree && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache hvdc_jax
	cd build/tree && ../../$(BIN)/lint-imports ../../pyproject.toml

# The wheel is built from the sdist, so it shows what either of them lacks.
wheel: .venv/installed-test
	rm -rf build dist
	$(BIN)/python -m build --quiet

# The new environment borrows the dependencies through a .pth file. Python does not follow the .pth files of a
# folder that is added so, and the editable install of the checkout stays out of sight.
SITE := -c "import sysconfig; print(sysconfig.get_path('purelib'))"
wheel-demo: wheel
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; unset PYTHONPATH; \
	$(BIN)/python -m venv --without-pip "$$scratch/env"; \
	$(BIN)/python -m pip --python "$$scratch/env/bin/python" install --quiet --no-deps dist/*.whl; \
	$(BIN)/python $(SITE) > "$$("$$scratch/env/bin/python" $(SITE))/dependencies.pth"; \
	mkdir "$$scratch/empty földer"; cd "$$scratch/empty földer"; \
	../env/bin/python -c "import hvdc_jax, sys; assert hvdc_jax.__file__.startswith(sys.prefix), hvdc_jax"; \
	../env/bin/hvdc-jax $(DEMO); \
	test -s runs/demo/report.html; \
	../env/bin/hvdc-jax export --station=bench --out=bench.onnx

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-test: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[test]"
	touch $@ .venv/installed
