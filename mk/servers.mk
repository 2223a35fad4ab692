.PHONY: test-servers

# One package at a time: each waits for the machine-wide lock, on its own timeout.
test-servers: ## Run the tests on real servers, fetching them first (TEST_FLAGS='-run Name -v')
	go test -tags servers -p 1 -count 1 -timeout 20m $(TEST_FLAGS) ./test/...
