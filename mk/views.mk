.PHONY: model test-fleet

FIRST_SEED ?= 1
SEEDS ?= 200

model: ## Play 200 seeds of random changes and faults, and compare the views with the source (FIRST_SEED=, SEEDS=)
	go test -tags servers -count 1 -timeout 60m -parallel 2 -run '^TestModel$$' ./test/views -first-seed $(FIRST_SEED) -seeds $(SEEDS)

test-fleet: ## Run the fleet's tests, kills and Cassandra 4.1 included, at 200,000 pings each
	go test -tags servers -count 1 -timeout 30m -run '^TestFleet' -v ./test/views -full
