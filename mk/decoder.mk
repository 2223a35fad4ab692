.PHONY: fixtures fuzz bench-decode

FUZZ_TARGETS := ./cdc/commitlog:FuzzReader ./cdc/commitlog:FuzzDamage ./cdc/commitlog:FuzzDecoder ./schema:FuzzValues ./schema:FuzzCatalog
FUZZ_TIME ?= 2m

fixtures: ## Have real servers write the decoder's test segments and examples/segment again
	go test -tags servers,fixtures -count 1 -timeout 20m -run '^TestRecord' $(TEST_FLAGS) ./test/decoder

fuzz: ## Fuzz the decoder for ten minutes (FUZZ_TIME is for each of five targets; FUZZ_FLAGS='-parallel 1')
	@set -e; for target in $(FUZZ_TARGETS); do \
		echo "$$target"; \
		go test -run '^$$' -fuzz "^$${target#*:}$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 20x $(FUZZ_FLAGS) "$${target%:*}"; \
	done

bench-decode: ## Time our decoder beside Cassandra's CommitLogReader
	go run ./test/bench/decode $(BENCH_FLAGS)
