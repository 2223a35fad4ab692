.PHONY: bench-history

bench-history: ## Time reads of an entity with 5 million rows, from a history view and the legacy table (BENCH_FLAGS='-rows 500000')
	go run ./test/bench/history $(BENCH_FLAGS)
