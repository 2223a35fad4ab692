.PHONY: bench-history test-split-sites

test-split-sites: ## Split a partition in two data centres, through a cut link
	go test -tags servers,sites -count 1 -run '^TestSplitsWaitForEveryDataCentre$$' $(TEST_FLAGS) ./test/history

bench-history: ## Time reads of an entity with 5 million rows, from a history view and the legacy table (BENCH_FLAGS='-rows 500000')
	go run ./test/bench/history $(BENCH_FLAGS)
