.PHONY: soak

SOAK_FOR ?= 10m
SOAK_SEED ?= 1

soak: ## Kill daemons and break their links under load, for SOAK_FOR on three nodes and again on one
	go test -tags servers -count 1 -timeout 0 -v -run '^TestKills' ./test/faults -soak $(SOAK_FOR) -seed $(SOAK_SEED)
