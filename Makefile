PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
LOWEST := .venv/lowest

.PHONY: demo test test-lowest lint bench coverage clean

demo: .venv/.runtime
	$(BIN)/rocpr examples/predictions.csv --plot out -o out/report.html

test: .venv/.dev
	$(BIN)/python -m pytest -n auto --dist loadfile

# Every dependency at the lower bound that pyproject.toml gives it.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	grep -oE '"[a-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+' pyproject.toml \
		| sed -E 's/^"//; s/\[.*\]//; s/>=/==/' > $(LOWEST)/pins.txt
	$(LOWEST)/$(SCRIPTS)/python -m pip install -q -e '.[dev]' -c $(LOWEST)/pins.txt
	$(LOWEST)/$(SCRIPTS)/python -m pytest -n auto --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# TOPICS picks some of: core scripts input slices decide compare batch gate growth small-workers cluster report
bench: .venv/.bench
	$(BIN)/python -m compileall -q rocpr_cli
	$(BIN)/python tests/benchmarks/speed.py $(TOPICS)

coverage: .venv/.dev
	$(BIN)/python tests/benchmarks/interval_coverage.py

clean:
	rm -rf .bench out

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ .venv/.runtime

.venv/.bench: .venv/.dev
	$(BIN)/python -m pip install -q -e '.[dev,bench]'
	touch $@
