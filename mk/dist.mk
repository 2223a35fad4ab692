.PHONY: dist vulncheck test-dist

# The last tag without its v, or else the commit. Hyphens would make a Debian revision of the rest.
VERSION ?= $(shell (git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo "0.0.0+g$$(git rev-parse --short HEAD 2>/dev/null)") | sed 's/^v//; s/-/+/g')
DIST ?= dist
DIST_ARCHES ?= amd64 arm64
GOVULNCHECK_VERSION := v1.11.0

dist: ## Build static binaries as tarballs and .deb packages in dist/ (DIST_ARCHES=amd64, VERSION=1.2.3)
	deploy/package.sh '$(VERSION)' '$(DIST)' $(DIST_ARCHES)

test-dist: ## Build the packages from a clone, and run them beside a real node as an ordinary user
	go test -tags servers,dist -count 1 -timeout 30m $(TEST_FLAGS) ./test/dist

vulncheck: ## Look for known vulnerabilities in the code that the binary calls (needs vuln.go.dev)
	go run golang.org/x/vuln/cmd/govulncheck@$(GOVULNCHECK_VERSION) ./cmd/geotail
