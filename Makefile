PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# The system tests, which try the product as a whole and take seconds each.
SYSTEM := tests/e2e tests/release tests/browser tests/deploy tests/fleet tests/stateful

.PHONY: help demo test test-system test-unit test-postgres lint bench chaos

help:
	@echo "make demo   run Pullplane against a local cluster and registry"
	@echo "make test   run the packages' tests (pass options as PYTEST_ARGS='-k rotation')"
	@echo "make test-system     the tests of the whole product: processes, upgrades, fleets, the chart, a browser"
	@echo "make test-unit       only the tests that need no server: a quick check"
	@echo "make test-postgres   the tests, with PostgreSQL as the database"
	@echo "make lint   check style, types, imports and migrations"
	@echo "make bench  measure speed and memory (pass options as BENCH_ARGS='--only fleet --scale 0.1')"
	@echo "make chaos  run under 500 faults (pass options as CHAOS_ARGS='--seed 2 --faults 100')"

demo: $(VENV)/.installed
	@exec $(BIN)/pullplane demo

# Three workers keep two cores busy, since each often waits for its API server.
test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 3 --dist loadfile $(addprefix --ignore=,$(SYSTEM)) $(PYTEST_ARGS)

test-system: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile $(SYSTEM) $(PYTEST_ARGS)

# tests/support/unit.py chooses the tests. PostgreSQL is a server, so the database is always SQLite.
test-unit: $(VENV)/.installed-dev
	PULLPLANE_TEST_DATABASE=sqlite $(BIN)/pytest --unit -n 2 --dist worksteal --quiet $(PYTEST_ARGS)

bench: $(VENV)/.installed-dev
	@$(BIN)/python -m tests.benchmarks $(BENCH_ARGS)

chaos: $(VENV)/.installed-dev
	@$(BIN)/python -m tests.chaos $(CHAOS_ARGS)

# tests/e2e and tests/release run processes of their own, on SQLite and on PostgreSQL, whichever database the rest uses.
test-postgres: $(VENV)/.installed-dev
	PULLPLANE_TEST_DATABASE=postgres $(BIN)/pytest -n 3 --dist loadfile --ignore tests/e2e --ignore tests/release $(PYTEST_ARGS)

# The last checks load the settings, which must neither read nor create a real installation's data.
lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@set -e; PULLPLANE_HOME="$$(mktemp -d)"; export PULLPLANE_HOME; trap 'rm -rf "$$PULLPLANE_HOME"' EXIT; set -x; \
	$(BIN)/mypy; \
	$(BIN)/lint-imports; \
	$(BIN)/python manage.py makemigrations --check --dry-run

# pip comes last in a new environment, so its presence shows that the environment is whole.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	  echo "Pullplane needs Python 3.11 or later, and '$(PYTHON)' is older or missing." >&2; \
	  echo "Install one and name it, for example: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || { \
	  echo "'$(PYTHON)' cannot create virtual environments." >&2; \
	  echo "On Debian and Ubuntu: sudo apt-get install python3-venv" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: requirements.txt pyproject.toml | $(BIN)/pip
	$(PIP) install --requirement requirements.txt
	$(PIP) install --no-deps --editable .
	@touch $@

$(VENV)/.installed-dev: requirements-dev.txt $(VENV)/.installed
	$(PIP) install --requirement requirements-dev.txt
	@touch $@
