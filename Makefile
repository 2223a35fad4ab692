.DEFAULT_GOAL := help

CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/geotail
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(CACHE)/bin/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
LINT_PACKAGES ?= ./...

.PHONY: help build test test-unit lint

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{ printf "  %-20s %s\n", $$1, $$2 }'

build: ## Build bin/geotail
	CGO_ENABLED=0 go build -trimpath -o bin/geotail ./cmd/geotail

test: test-unit ## Run the unit tests, then those on real servers
	@$(MAKE) --no-print-directory test-servers

test-unit: ## Run the tests that need no server
	go test ./...

lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint (LINT_PACKAGES=./geo/... narrows them)
	go vet -tags servers,long,fixtures,dist $(LINT_PACKAGES)
	$(GOLANGCI_LINT) run --allow-serial-runners $(LINT_PACKAGES)

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

include $(wildcard mk/*.mk)
