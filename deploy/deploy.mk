# Packaging, and the tests of deploy/. Run from the repository's root. BINARY=FILE takes the place of a build.
DEPLOY_TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
DEPLOY_TESTS ?= package kubernetes slurm

.PHONY: deb test-deploy test-install

deb:
	$(if $(BINARY),,cargo build --locked --release -p shaderfarm)
	deploy/debian/build "$(or $(BINARY),$(DEPLOY_TARGET)/release/shaderfarm)" "$(DEPLOY_TARGET)/debian"

test-deploy:
	$(if $(BINARY),,cargo build --locked -p shaderfarm)
	deploy/tests/run "$(or $(BINARY),$(DEPLOY_TARGET)/debug/shaderfarm)" "$(DEPLOY_TARGET)/deploy-tools" $(DEPLOY_TESTS)

# Installs what is committed, as a user without the checkout would. It builds from nothing:
# in a used target folder, cargo takes crates of another revision for fresh.
test-install:
	env -u CARGO_TARGET_DIR cargo install --locked --git "file://$(CURDIR)" --root "$(DEPLOY_TARGET)/installed" shaderfarm
	deploy/tests/run "$(DEPLOY_TARGET)/installed/bin/shaderfarm" "$(DEPLOY_TARGET)/deploy-tools" installed
