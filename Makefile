PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run check format test test-agents browser

run: .venv/.app
	$(BIN)/dawnrun

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

test: .venv/.dev browser .agents/ci/.installed
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-agents: .venv/.dev .agents/extra/.installed
	$(BIN)/pytest -m extra_agents tests/real_agents

browser: .venv/.dev
	@command -v chromium >/dev/null || $(BIN)/playwright install chromium

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.app: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev,hosts]'
	@touch $@ .venv/.app

.agents/%/.installed: tests/real_agents/%-agents.txt
	mkdir -p $(@D)
	npm install --prefix $(@D) --ignore-scripts --no-package-lock --no-audit --no-fund --save-exact $$(cat $<)
	@touch $@
