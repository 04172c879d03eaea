# `make run` and `make test` each install what they need first.

CARGO ?= cargo
ARGS ?= --duration 60s

.PHONY: run test lint build run-packages test-packages

run: build
	target/release/shaderfarm run $(ARGS)

build: run-packages
	$(CARGO) build --release --locked -p shaderfarm

test: test-packages
	$(CARGO) test --workspace --locked --no-fail-fast

lint: test-packages
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	npm ci --no-audit --no-fund
	npm run check

run-packages:
	@scripts/packages run

test-packages:
	@scripts/packages test

include deploy/deploy.mk
