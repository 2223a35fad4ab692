version: "2"

run:
  build-tags: [servers, long, fixtures, dist]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert]
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        # The layout, from the bottom up: a package imports only those below it.
        # A path covers the packages under it unless it ends in $.
        geo:
          list-mode: lax
          files: ["${base-path}/geo/**", "!$test"]
          deny: &above
            - {pkg: github.com/geotail/geotail, desc: "a package imports only those below it in .golangci.yml"}
        schema:
          list-mode: lax
          files: ["${base-path}/schema/**", "!$test"]
          deny: *above
          allow: [&schema github.com/geotail/geotail/schema]
        commitlog:
          list-mode: lax
          files: ["${base-path}/cdc/commitlog/**", "!$test"]
          deny: *above
          allow: [*schema, &geo github.com/geotail/geotail/geo, &commitlog github.com/geotail/geotail/cdc/commitlog]
        config:
          list-mode: lax
          files: ["${base-path}/config/**", "!$test"]
          deny: *above
          allow: [*schema, *geo, *commitlog, &config github.com/geotail/geotail/config]
        cql:
          list-mode: lax
          files: ["${base-path}/internal/cql/**", "!$test"]
          deny: *above
          allow: [*schema, *geo, *commitlog, *config, &cql github.com/geotail/geotail/internal/cql]
        cdc: # not cql, which would bring in the network
          list-mode: lax
          files: ["${base-path}/cdc/**", "!$test"]
          deny: *above
          allow: [*schema, *geo, *config, &cdc github.com/geotail/geotail/cdc]
        contract:
          list-mode: lax
          files: ["${base-path}/sinks/*.go", "!$test"]
          deny: *above
          allow: [*schema, *geo, *config, *cql, *cdc]
        status:
          list-mode: lax
          files: ["${base-path}/internal/status/**", "!$test"]
          deny: *above
          allow: [*schema, *geo, *config, *cql, *cdc, &contract github.com/geotail/geotail/sinks$,
            &status github.com/geotail/geotail/internal/status]
        registry:
          list-mode: lax
          files: ["${base-path}/sinks/registry/**", "!$test"]
          deny: *above
          allow: [*schema, *geo, *config, *cql, *cdc, *contract, *status, &registry github.com/geotail/geotail/sinks/registry]
        resync:
          list-mode: lax
          files: ["${base-path}/sinks/resync/**", "!$test"]
          deny: *above
          allow: [*schema, *geo, *config, *cql, *cdc, *contract, *status, *registry, &resync github.com/geotail/geotail/sinks/resync]
        deliver:
          list-mode: lax
          files: ["${base-path}/sinks/deliver/**", "!$test"]
          deny: *above
          allow: [*schema, *geo, *config, *cql, *cdc, *contract, *status, *registry, *resync, &deliver github.com/geotail/geotail/sinks/deliver]
        view-kinds: # and bucketed; no kind imports another
          list-mode: lax
          files: ["${base-path}/sinks/*/**", "!$test"]
          deny: *above
          allow: [*schema, *geo, *config, *cql, *cdc, *contract, *status, *registry, *resync, *deliver, github.com/geotail/geotail/sinks/bucketed]
        query:
          list-mode: lax
          files: ["${base-path}/internal/query/**", "!$test"]
          deny: *above
          allow: [*schema, *geo, *config, *cql, *cdc, *status, &sinks github.com/geotail/geotail/sinks,
            &query github.com/geotail/geotail/internal/query]
        server:
          list-mode: lax
          files: ["${base-path}/internal/server/**", "!$test"]
          deny: *above
          allow: [*schema, *geo, *config, *cql, *cdc, *status, *sinks, *query, github.com/geotail/geotail/internal/server]
        product:
          list-mode: lax
          files: [$all, "!${base-path}/test/**", "!$test"]
          deny:
            - {pkg: github.com/geotail/geotail/test, desc: test code stays out of the product}

        driver:
          list-mode: lax
          files: [$all, "!${base-path}/internal/cql/**", "!${base-path}/test/**"]
          deny:
            - {pkg: github.com/apache/cassandra-gocql-driver, desc: internal/cql is the one place for gocql}
        no-network:
          list-mode: lax
          files: ["${base-path}/cdc/**", "!$test"]
          allow: [net/netip]
          deny:
            - {pkg: net, desc: cdc must go on freeing cdc_raw whatever the network does}
        pure:
          list-mode: lax
          files: ["${base-path}/cdc/commitlog/**", "${base-path}/schema/**", "${base-path}/geo/**", "!$test"]
          allow: [net/netip]
          deny:
            - {pkg: os, desc: &pure this package does no input or output}
            - {pkg: net, desc: *pure}
            - {pkg: syscall, desc: *pure}
            - {pkg: golang.org/x/sys, desc: *pure}
