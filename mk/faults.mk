.PHONY: soak test-long

SOAK_FOR ?= 10m
SOAK_SEED ?= 1

soak: ## Kill daemons and break their links under load, for SOAK_FOR on three nodes and again on one
	go test -tags servers,long -count 1 -timeout 0 -v -run '^TestKills' ./test/faults -soak $(SOAK_FOR) -seed $(SOAK_SEED)

test-long: ## Run the tests that are too slow for CI: nodes that join, and two data centres
	go test -tags servers,long -p 1 -count 1 -timeout 20m -run '^Test(NodesJoin|TwoDataCentres|SplitsWaitForEveryDataCentre)$$' $(TEST_FLAGS) ./test/faults ./test/history
