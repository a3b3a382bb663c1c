PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
GITHUB_SCHEMA := .venv/octokit-openapi-24.0.0.json
PACKAGE_MANAGERS := .venv/package-managers
TEST_RUNNERS := .venv/test-runners
GITEA := .venv/gitea

# Otherwise each of pytest's processes compiles the tests again.
unexport PYTHONDONTWRITEBYTECODE

# For a venv whose programs the tests start often and briefly, which spend a fifth of that time on garbage.
skip_garbage_collection = cd $(1)/lib/python*/site-packages && echo 'import atexit, gc; gc.disable(); atexit.register(gc.freeze)' >no-gc.pth

.PHONY: run check format test test-quick test-agents test-long bench bench-hosts chaos soak pictures browser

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

# More processes than cores, since tests also wait, for a lease to run out or a server to stop.
test: .venv/.dev browser .agents/ci/.installed $(GITHUB_SCHEMA) $(PACKAGE_MANAGERS)/.installed $(TEST_RUNNERS)/.installed
	$(BIN)/pytest --numprocesses 4 --dist worksteal

test-quick: .venv/.dev $(GITHUB_SCHEMA)
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m quick

test-agents: .venv/.dev .agents/extra/.installed .agents/opencode2/.installed
	$(BIN)/pytest -m extra_agents tests/real_agents tests/browser

test-long: .venv/.dev $(GITEA)
	$(BIN)/pytest --numprocesses 2 -m long

bench: .venv/.dev browser $(PACKAGE_MANAGERS)/.installed
	PATH="$(CURDIR)/$(PACKAGE_MANAGERS)/bin:$$PATH" $(BIN)/python -m tests.benchmarks

chaos: .venv/.dev
	CHAOS_KILLS=200 $(BIN)/pytest -s tests/faults/test_chaos.py

bench-hosts: .venv/.dev
	$(BIN)/python -m tests.benchmarks.hosts throughput

soak: .venv/.dev
	$(BIN)/python -m tests.benchmarks.hosts soak

pictures: .venv/.dev browser $(GITHUB_SCHEMA)
	$(BIN)/python -m tests.guides.pictures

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

.agents/%/.installed: app/agents/installing.py | .venv/.dev
	mkdir -p $(@D)
	npm install --prefix $(@D) --ignore-scripts --no-package-lock --no-audit --no-fund --save-exact $$($(BIN)/python -m tests.support.real_agents $*)
	@touch $@

# With wheels, so that the projects in tests/real_projects install without a network.
$(PACKAGE_MANAGERS)/.installed: Makefile | $(BIN)/pip
	$(INSTALL) --upgrade --target $(@D) uv==0.13.15
	$(BIN)/pip download --quiet --disable-pip-version-check --constraint constraints.txt --dest $(@D)/wheels colorama pytest setuptools
	npm install --prefix $(@D) --ignore-scripts --no-package-lock --no-audit --no-fund --save-exact husky@9.1.7 pnpm@10.34.10 \
		yarn@1.22.22 berry@npm:@yarnpkg/cli-dist@4.19.0 npm-check-updates@19.6.6
	$(PYTHON) -m venv $(@D)/poetry
	$(@D)/poetry/bin/pip install --quiet --disable-pip-version-check poetry==2.5.4
	$(call skip_garbage_collection,$(@D)/poetry)
	@touch $@

# The runners whose results are read, apart from Dawnrun's own packages, as a project would have them.
$(TEST_RUNNERS)/.installed: Makefile
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt pytest pytest-xdist coverage==7.18.1 django==5.2.20 tox==4.71.1
	$(call skip_garbage_collection,$(@D))
	npm install --prefix $(@D) --ignore-scripts --no-package-lock --no-audit --no-fund --save-exact jest@30.5.2 mocha@12.0.3 vitest@4.1.12
	@touch $@

# Without micromamba, the tests use a Gitea on the PATH, or else skip.
$(GITEA):
	! command -v micromamba >/dev/null || micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge gitea=1.25

# The tests need one file of a package that unpacks to 400 MB.
.venv/octokit-openapi-%.json: | $(BIN)/pip
	npm pack --silent --pack-destination $(@D) @octokit/openapi@$*
	tar -xzOf $(@:.json=.tgz) package/generated/api.github.com.json >$@.part
	rm $(@:.json=.tgz)
	mv $@.part $@
