.PHONY: lint-page screenshot bench-query

PAGE_TOOLS := internal/server/node_modules/.package-lock.json

lint-page: $(PAGE_TOOLS) ## Lint and type-check the page's scripts (needs Node.js)
	npm --prefix internal/server run --silent lint

$(PAGE_TOOLS): internal/server/package-lock.json
	npm --prefix internal/server ci --ignore-scripts --no-audit --no-fund

screenshot: ## Take docs/page.png again, in Chromium against real servers
	mkdir -p bin/screenshots
	go test -tags servers -count 1 -run '^TestPageShowsTheFleet$$' ./test/query -screenshots $(CURDIR)/bin/screenshots
	cp bin/screenshots/page.png docs/page.png

bench-query: ## Time boxes beside ALLOW FILTERING and SAI indexes, and a depot (BENCH_FLAGS='-pings 100000')
	go run ./test/bench/query $(BENCH_FLAGS)
