# `make help` lists the targets. Each one installs the tools that it needs into bin/.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
MAKEFLAGS += --no-print-directory

BIN := $(CURDIR)/bin
export PATH := $(BIN):$(BIN)/node_modules/.bin:$(PATH)
export KUBEBUILDER_ASSETS := $(BIN)/envtest
# The linter caches findings with their absolute paths, so checkouts cannot share a cache.
export GOLANGCI_LINT_CACHE := $(BIN)/.cache/golangci-lint

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS = -s -w -X qwenworkspace.dev/qwen-workspaces/internal/version.Version=$(VERSION)
GO_BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)'

# The suites that need more than Go are selected by these build tags.
TAGS := bench,conformance,dist,e2e,soak
SOURCES := $(addprefix ./,$(wildcard api bridge client cmd controllers daemon internal test))
find_tagged_files = $(shell grep -rlE --include='*_test.go' '^//go:build (.* )?$(1)( |$$)' $(SOURCES))
list_tagged_tests = $(shell sed -nE 's/^func (Test[A-Za-z0-9_]+).*/\1/p' $(call find_tagged_files,$(1)) | paste -sd'|' -)
# $(call suite,TAG) runs the tests with the build tag TAG offline, without those that `make test` has run.
suite = @hack/offline.sh go test -tags $(1) -count=1 -run '^($(call list_tagged_tests,$(1)))$$' $(sort $(dir $(call find_tagged_files,$(1))))

.PHONY: help
help: ## List the targets.
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sort | sed -E 's/:.*## /|/' | awk -F'|' '{printf "  %-17s %s\n", $$1, $$2}'

.PHONY: tools
tools: tool-envtest tool-git-lfs tool-gitea tool-golangci-lint tool-helm tool-kubectl tool-npm-packages tool-promtool ## Install the tools that the tests and linters use.

tool-%:
	@hack/tools.sh $*

# The offline suites cannot download.
.PHONY: modules
modules: go
	@go mod download

.PHONY: build
build: go ## Build qwend, qwen-operator and kubectl-qwen into bin/.
	$(GO_BUILD) -o $(BIN)/ ./cmd/...

.PHONY: run
run: tool-npm-packages ## Run the daemon alone on a directory (WORKSPACE=., ARGS=more flags).
	$(GO_BUILD) -o $(BIN)/ ./cmd/qwend
	$(BIN)/qwend serve --workspace '$(or $(WORKSPACE),.)' $(ARGS)

.PHONY: go
go:
	@command -v go >/dev/null || { echo 'error: go is not installed: get it from https://go.dev/dl/' >&2; exit 1; }

.PHONY: c-compiler
c-compiler: go
	@echo '#include <stdlib.h>' | $$(go env CC) -E - >/dev/null 2>&1 || \
		{ echo 'error: the race detector needs a C compiler and its headers: install gcc and libc6-dev (on macOS: xcode-select --install)' >&2; exit 1; }

.PHONY: test
test: c-compiler tool-envtest tool-git-lfs tool-helm tool-kubectl ## Run the unit, property and envtest suites with the race detector.
	@echo '==> Running the tests (the first run compiles for several minutes)' >&2
	go test -race -trimpath -timeout 20m $(TESTFLAGS) ./...

.PHONY: conformance
conformance: tool-git-lfs tool-gitea tool-helm tool-npm-packages tool-promtool modules ## Test against the real agent, the published clients and a browser.
	$(call suite,conformance) -timeout 20m $(TESTFLAGS)

.PHONY: soak
soak: modules ## Run many sessions under random faults for 20 minutes.
	$(call suite,soak) -timeout 60m -v $(TESTFLAGS)

.PHONY: vet
vet: ## Run go vet.
	go vet -tags $(TAGS) ./...

.PHONY: lint
lint: tool-golangci-lint tool-npm-packages ## Lint the Go and JavaScript code, and check the JSDoc types.
	$(BIN)/golangci-lint run
	$(BIN)/node_modules/.bin/oxlint --deny-warnings
	for project in $$(git ls-files '*tsconfig.json' '*jsconfig.json'); do tsc --noEmit -p "$$project"; done

.PHONY: bench
bench: tool-npm-packages modules ## Time the daemon beside its peers.
	$(call suite,bench) -timeout 60m -v $(TESTFLAGS)

include $(wildcard hack/make/*.mk)
