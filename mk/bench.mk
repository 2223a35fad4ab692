.PHONY: bench bench-daemon

bench: ## Run every benchmark beside its rival, one after another
	@$(MAKE) --no-print-directory -j1 bench-decode bench-daemon bench-query bench-history

bench-daemon: ## Time freshness, backlogs, a live fleet and the commands (BENCH_FLAGS='-only fresh,tables -scale 0.2')
	go run ./test/bench/daemon $(BENCH_FLAGS)
