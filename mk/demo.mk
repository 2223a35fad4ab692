.PHONY: demo

# Built first, since `go run` would report Ctrl-C as a failure.
demo: ## Run geotail on real servers with a simulated fleet, until Ctrl-C (or DEMO_FOR=30s)
	@go build -o bin/demo ./test/cmd/demo
	@bin/demo -for $(or $(DEMO_FOR),0)
