# Needs only Python 3.11 or later. Each target sets up as much of .venv as it uses.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
LOCK := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml

.PHONY: test test-fast test-takeovers test-histories test-cluster demo demo-sites lint lock

# Most tests wait for real components, so two cores keep four workers busy.
test: .venv/dev-installed
	$(BIN)/pytest -n 4 --dist loadfile

test-fast: .venv/dev-installed
	LAB_NO_PROCESSES=1 $(BIN)/pytest -n 2 -q -r fE -m "not long"

# Every mistake in a takeover's values, each on this many random set-ups. `make test` tries a few.
TAKEOVERS ?= 2
test-takeovers: .venv/dev-installed
	TAKEOVERS=$(TAKEOVERS) $(BIN)/pytest -q tests/takeover/test_seeded.py

# So many random histories each for one replica, two, and three sites. `make test` tries a few, and all that ever failed.
HISTORIES ?= 1000
test-histories: .venv/dev-installed
	HISTORIES=$(HISTORIES) $(BIN)/pytest -n 2 -q tests/reconcile/test_any_history.py tests/sites/test_any_history.py

# The chart on three real nodes in qemu guests, for Debian as root. SCENARIOS takes pytest's arguments, such as -k drain.
test-cluster: .venv/dev-installed
	.ci/install guests
	$(BIN)/python -m tests.guests run $(SCENARIOS)

demo: .venv/runtime-installed
	$(BIN)/python config/sample/demo.py

demo-sites: .venv/runtime-installed
	$(BIN)/python -u config/sample/demo_sites.py

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. Keeps the pinned versions where pyproject.toml still allows them.
lock:
	$(LOCK) --generate-hashes -o requirements.txt
	$(LOCK) --extra dev -c requirements.txt -o requirements-dev.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runtime-installed: requirements.txt pyproject.toml | $(BIN)/pip
	$(PIP) -r requirements.txt
	$(PIP) --no-deps -e .
	touch $@

.venv/dev-installed: requirements-dev.txt pyproject.toml | $(BIN)/pip
	$(PIP) -r requirements-dev.txt
	$(PIP) --no-deps -e .
	touch $@
