# `make help` lists the targets.

.PHONY: help setup setup-build build release install test cargo-test e2e regress isolation psql lint clean
.PHONY: faults fuzz manifest-test gramine-test firmware-test tools-debug tools-release demo
.PHONY: bench bench-columns bench-device bench-migrate bench-oblivious bench-tenants bench-traffic bench-vault
.PHONY: package package-test freeze versions-test pg-upgrade-test
.PHONY: bench-bisen bench-engine bench-scale plot
.NOTPARALLEL:

# These are the user's text. They reach programs through the environment, so that neither make
# nor a shell ever expands them.
override DATA := $(value DATA)
override QUERY := $(value QUERY)
override QUERIES := $(value QUERIES)
export DATA QUERY QUERIES PG_CONFIG PREFIX DESTDIR BSSE_DATA
MAKEOVERRIDES =

# PROFILE=debug makes install, package, demo and the benchmarks use the unoptimised build.
PROFILE = release

TOOLS = scripts/staged $(PROFILE) "$${CARGO_TARGET_DIR:-target}/$(PROFILE)/bsse-tools"
CARGO = scripts/cargo
PRODUCT = -p bsse-extension -p bsse-worker -p bsse-cli
TANTIVY = --manifest-path bench/engine/Cargo.toml
TANTIVY_BUILD = $(TANTIVY) --locked --target-dir "$${CARGO_TARGET_DIR:-target}"
SANDBOXED = scripts/staged debug scripts/with-sandbox

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 16

setup: ## Install the system packages and Rust toolchain that are missing
	@scripts/setup

setup-build:
	@scripts/setup --build

# Cargo chooses features by what it is asked to build. The whole workspace with its examples
# gets the same features as `cargo test --workspace`, so neither rebuilds the other's work.
build: setup-build ## Build everything, unoptimised
	$(CARGO) build --workspace --lib --bins --examples

release: setup-build ## Build the extension, the worker and bsse, optimised
	$(CARGO) build --release --locked $(PRODUCT)

install: $(if $(filter debug,$(PROFILE)),build,release) ## Install them (PG_CONFIG, PREFIX, DESTDIR)
	@scripts/install $(PROFILE)

package: $(if $(filter debug,$(PROFILE)),build,release) ## Make a .deb in dist/ (PG_CONFIG)
	@packaging/build $(PROFILE)

freeze: ## Keep this version's install script as released
	@scripts/freeze

tools-debug: build

tools-release: setup-build
	$(CARGO) build --release --locked $(PRODUCT) -p bsse-tools

demo: tools-$(PROFILE) ## Load, search and inspect a sample (DATA=file.csv[.gz], QUERY='...')
	@$(TOOLS) demo

bench: tools-$(PROFILE) ## Compare with tsvector + GIN (DATA, ROWS, DURATION)
	@$(TOOLS) bench

bench-engine: tools-$(PROFILE) ## Compare the engine alone with tantivy (DATA, ROWS, QUERIES, ROUNDS)
	$(CARGO) build $(TANTIVY_BUILD) $(if $(filter release,$(PROFILE)),--release)
	@"$${CARGO_TARGET_DIR:-target}/$(PROFILE)/bsse-tools" engine

plot: ## Draw docs/performance.svg from the figures in docs/performance.md
	bench/plot.py >docs/performance.svg

bench-scale: tools-$(PROFILE) ## The corpus once and ten times over (DATA, ROWS, TIMES)
	@$(TOOLS) scale

bench-bisen: tools-$(PROFILE) ## Load and search as many pairs as the BISEN paper (PAIRS)
	@$(TOOLS) bisen

bench-columns: tools-$(PROFILE) ## Compare encrypted columns with plain ones (ROWS, DURATION)
	@$(TOOLS) columns

bench-device: tools-$(PROFILE) ## Time a word of a device's filter, beside SHA-256 (ROWS)
	@$(TOOLS) device

bench-traffic: tools-$(PROFILE) ## Search under sustained writes (DATA, ROWS, DURATION, CLIENTS)
	@$(TOOLS) traffic

bench-tenants: tools-$(PROFILE) ## One tenant among many, beside the same rows alone (TENANTS, ROWS, ROUNDS)
	@$(TOOLS) tenants

bench-vault: tools-$(PROFILE) ## Time a vault's put, find, get and check (DATA, ROWS, REQUESTS)
	@$(TOOLS) vault

bench-migrate: tools-$(PROFILE) ## Encrypt a unique column under pgbench (ROWS, RATE)
	@$(TOOLS) migrate

bench-oblivious: tools-$(PROFILE) ## An oblivious vault beside a plaintext table (ROWS, REQUESTS)
	@$(TOOLS) oblivious

test: setup manifest-test firmware-test cargo-test isolation regress ## Run every test (BSSE_DATA=folder adds real corpora, BSSE_LARGE=1 huge documents)

versions-test: setup ## Run every test on each PostgreSQL, and pg_upgrade (V='15 18')
	@scripts/test-versions $(V)

pg-upgrade-test: setup ## Test pg_upgrade from 15, or PG_CONFIG, to another version (V=18)
	@scripts/test-versions --upgrade-to $(or $(V),18)

package-test: package ## Install the package, and from a clone, in a private root; run the README's example
	@packaging/test $(PROFILE)

cargo-test: build
	scripts/staged debug $(CARGO) test --workspace --no-fail-fast

regress: build ## Run sql/*.sql with pg_regress (T=name)
	@$(SANDBOXED) scripts/regress sql $(T)

isolation: build ## Run tests/isolation/specs/*.spec (T=name)
	@$(SANDBOXED) scripts/regress isolation $(T)

e2e: build ## Run the end-to-end tests in tests/e2e (T=filter)
	scripts/staged debug $(CARGO) test --workspace --test e2e -- $(T)

faults: build ## Kill and starve a cluster under load, and check its data (FAULTS=200, SEED)
	FAULTS=$${FAULTS:-200} SEED=$${SEED:-$$(date +%s)} scripts/staged debug $(CARGO) test --workspace --test e2e -- faults:: --nocapture

# It links only if bsse-device needs neither std nor an allocator.
firmware-test:
	$(CARGO) build --locked -p bsse-device --example firmware --target thumbv7em-none-eabi

manifest-test:
	python3 -B -m unittest discover -v -s gramine

gramine-test: ## Run sql/*.sql with the worker under Gramine, if that is installed (T=name)
ifeq ($(shell command -v gramine-direct),)
	@echo "SKIPPED gramine-test: Gramine is not installed, so nothing was run"
else
	@$(MAKE) --no-print-directory build
	@scripts/staged debug gramine/regress $(T)
endif

.PHONY: sample
sample: build ## Write this version's sample of the stored formats, in tests/samples
	@$(SANDBOXED) "tests/samples/$$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)/write.sh"

fuzz: setup-build ## Fuzz the parsers on one core (T=target, DURATION=seconds for each)
	@scripts/fuzz $(T)

psql: build ## Open psql on a throwaway sandbox with the unoptimised build
	@$(SANDBOXED) psql -X

lint: setup ## Check formatting, and run clippy, ruff, mypy and shellcheck
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	$(CARGO) fmt $(TANTIVY) --check
	$(CARGO) clippy $(TANTIVY_BUILD) -- -D warnings
	scripts/fuzz --lint
	scripts/python-tool ruff format --check
	scripts/python-tool ruff check
	scripts/python-tool mypy --strict $(filter-out gramine/test_%,$(wildcard gramine/*.py)) bench/plot.py
	bench/plot.py | cmp - docs/performance.svg
	shellcheck tests/samples/*/*.sh
	shellcheck --external-sources scripts/* .ci/run gramine/regress packaging/build packaging/test packaging/post*

clean: ## Remove what was built
	rm -rf target results dist
