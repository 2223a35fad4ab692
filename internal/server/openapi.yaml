openapi: 3.0.3
info:
  title: geotail
  version: "1"
  description: |
    Reads the views that geotail keeps. `geotail run` and `geotail serve` both serve it.

    No answer is a part in silence. In the `json` format, the default, an answer is a page whose body says whether there is more.
    In the other formats, a request with `limit`, `cursor` or `timeout` gets a page whose headers say so;
    one without gets every row, and if that fails midway the connection is broken.
  license: {name: Apache-2.0}
servers:
  - url: /
security:
  - token: []
  - {}
paths:
  /v1/box:
    get:
      operationId: box
      summary: The rows in a box, edges included
      description: Give `bbox`, or `lat`, or `lon`, or `lat` and `lon`.
      parameters:
        - {name: bbox, in: query, schema: {type: string}, example: "-0.2,51.4,0.1,51.6", description: "WEST,SOUTH,EAST,NORTH. West above east crosses the antimeridian."}
        - {name: lat, in: query, schema: {type: string}, example: "51.4:51.6", description: "MIN:MAX"}
        - {name: lon, in: query, schema: {type: string}, example: "-0.2:0.1", description: "WEST:EAST"}
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/view"
        - $ref: "#/components/parameters/format"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/timeout"
        - $ref: "#/components/parameters/count"
        - $ref: "#/components/parameters/explain"
      responses:
        "200": {$ref: "#/components/responses/Rows"}
        default: {$ref: "#/components/responses/Error"}
  /v1/latest:
    get:
      operationId: latest
      summary: The newest row of each entity in a group, with its `age_seconds`
      parameters:
        - {name: group, in: query, required: true, schema: {type: string}, description: The value of the group column.}
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/view"
        - $ref: "#/components/parameters/format"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/timeout"
        - $ref: "#/components/parameters/count"
        - $ref: "#/components/parameters/explain"
      responses:
        "200": {$ref: "#/components/responses/Rows"}
        default: {$ref: "#/components/responses/Error"}
  /v1/recent:
    get:
      operationId: recent
      summary: An entity's newest rows, newest first
      parameters:
        - $ref: "#/components/parameters/entity"
        - {name: "n", in: query, schema: {type: integer, minimum: 1, default: 200}, description: "How many rows, over all pages."}
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/view"
        - $ref: "#/components/parameters/format"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/timeout"
        - $ref: "#/components/parameters/count"
        - $ref: "#/components/parameters/explain"
      responses:
        "200": {$ref: "#/components/responses/Rows"}
        default: {$ref: "#/components/responses/Error"}
  /v1/range:
    get:
      operationId: range
      summary: An entity's rows between two times, oldest first
      parameters:
        - $ref: "#/components/parameters/entity"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/view"
        - $ref: "#/components/parameters/format"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/timeout"
        - $ref: "#/components/parameters/count"
        - $ref: "#/components/parameters/explain"
      responses:
        "200": {$ref: "#/components/responses/Rows"}
        default: {$ref: "#/components/responses/Error"}
  /v1/views:
    get:
      operationId: views
      summary: What can be queried
      responses:
        "200":
          description: The views, and the sources that can be read directly.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [views]
                properties:
                  views: {type: array, items: {$ref: "#/components/schemas/View"}}
                  tile_url: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/groups:
    get:
      operationId: groups
      summary: The groups of a latest view that hold rows
      parameters:
        - $ref: "#/components/parameters/view"
      responses:
        "200":
          description: Up to 1,000 groups, sorted.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [view, groups, partial]
                properties:
                  view: {type: string}
                  groups: {type: array, items: {type: string}}
                  partial: {type: boolean, description: There are more groups.}
        default: {$ref: "#/components/responses/Error"}
  /v1/status:
    get:
      operationId: status
      summary: Lag and backlog per view
      responses:
        "200":
          description: As `geotail status --cluster --json` prints it. A daemon lists only itself, and `geotail serve` lists every node.
          content:
            application/json:
              schema:
                type: object
                required: [version, time, nodes]
                properties:
                  version: {type: integer}
                  time: {type: string, format: date-time}
                  nodes:
                    type: array
                    items:
                      type: object
                      required: [address, live, report]
                      properties:
                        address: {type: string}
                        live: {type: boolean}
                        report: {type: object, nullable: true, description: As `geotail status --json` prints it.}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: metrics
      summary: Metrics for Prometheus
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
  /healthz:
    get:
      operationId: healthz
      summary: Whether the process answers
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
  /readyz:
    get:
      operationId: readyz
      summary: Whether it can do its work
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
        "503": {$ref: "#/components/responses/Text"}
  /openapi.yaml:
    get:
      operationId: openapi
      summary: This file
      security: []
      responses:
        "200":
          description: This file.
          content:
            application/yaml: {}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "The config's `http.token`, if it has one."}
  parameters:
    entity:
      name: entity
      in: query
      required: true
      description: The entity's value; one for each of its columns, in the config's order.
      schema: {type: array, items: {type: string}}
    from:
      name: from
      in: query
      description: |
        The earliest event time, included: `2027-01-02T13:00:00Z`, `2027-01-02 13:00`, `2027-01-02`, seconds or milliseconds since 1970, `-15m` or `now`.
        A time with no offset is in UTC, and a date is its first moment.
      schema: {type: string}
    to: {name: to, in: query, schema: {type: string}, description: "The latest event time, included, spelled like `from`."}
    view: {name: view, in: query, schema: {type: string}, description: "A view's name, or its source's `keyspace.table`. By default, the first view that can answer."}
    format: {name: format, in: query, schema: {type: string, enum: [json, jsonl, csv, geojson, table], default: json}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000000}, description: "The most rows of a page; by default 10,000. A page that is not `json` also ends at 2 MiB."}
    cursor: {name: cursor, in: query, schema: {type: string}, description: Where the page before ended. Repeat the rest of that query with it.}
    timeout: {name: timeout, in: query, schema: {type: string}, example: 500ms, description: "The deadline of a page; by default 30s, and at most 10m. Past it, the rows so far come marked as partial."}
    count: {name: count, in: query, allowEmptyValue: true, schema: {type: boolean}, description: "Give only the number of rows: as `count` in `json`, and otherwise as the whole body."}
    explain: {name: explain, in: query, allowEmptyValue: true, schema: {type: boolean}, description: "Add what was read, in `json` and `geojson`."}
  responses:
    Rows:
      description: The rows.
      headers:
        Geotail-View: {required: true, schema: {type: string}, description: The view that answered.}
        Geotail-Incomplete: {schema: {type: boolean}, description: "The view has yet to be backfilled, so rows may be missing."}
        Geotail-Partial: {schema: {type: boolean}, description: "For a page that is not `json`: whether the deadline cut it short."}
        Geotail-Next-Cursor: {schema: {type: string}, description: "For a page that is not `json`: the cursor, if there may be more rows."}
        Link: {schema: {type: string}, description: "With that cursor, the next page's address, as `rel=\"next\"`."}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Page"}
        application/geo+json:
          schema: {$ref: "#/components/schemas/FeatureCollection"}
        application/x-ndjson: {}
        text/csv: {}
        text/plain: {}
    Text:
      description: Plain text.
      content:
        text/plain:
          schema: {type: string}
    Error:
      description: |
        400: the request is at fault. 401: the token is missing or wrong. 403: with no token set, the host is not loopback, or another web site sent the request.
        404, 405: no such path or method. 429: too many queries are running. 503: the view cannot be read now. 504: no row came within ten minutes.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [error]
            properties:
              error: {type: string, description: "The cause and, where there is one, the fix."}
  schemas:
    Row:
      type: object
      description: The view's columns, spelled as by CQL's SELECT JSON, but for timestamps, which are in RFC 3339.
      additionalProperties: true
    Page:
      type: object
      additionalProperties: false
      required: [view, count, partial, incomplete]
      properties:
        rows: {type: array, items: {$ref: "#/components/schemas/Row"}, description: Absent with `count`.}
        view: {type: string}
        count: {type: integer, format: int64, description: The rows of this page.}
        partial: {type: boolean, description: The deadline or an error cut the page short.}
        error: {type: string, description: That error.}
        next_cursor: {type: string, description: Present if there may be more rows.}
        incomplete: {type: boolean, description: "The view has yet to be backfilled, so rows may be missing."}
        warnings: {type: array, items: {type: string}}
        explain: {$ref: "#/components/schemas/Explanation"}
    FeatureCollection:
      type: object
      description: It also has each member of a Page but `rows`.
      required: [type, features, view, count, partial, incomplete]
      properties:
        type: {type: string, enum: [FeatureCollection]}
        features:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [type, geometry, properties]
            properties:
              type: {type: string, enum: [Feature]}
              geometry:
                type: object
                nullable: true
                required: [type, coordinates]
                properties:
                  type: {type: string, enum: [Point]}
                  coordinates: {type: array, items: {type: number}, minItems: 2, maxItems: 2}
              properties: {$ref: "#/components/schemas/Row"}
    BBox: {type: array, items: {type: number}, minItems: 4, maxItems: 4, description: "West, south, east, north."}
    Explanation:
      type: object
      description: Each list stops at 5,000 items.
      additionalProperties: false
      required: [elapsed_ms, rows_read, partitions_read]
      properties:
        elapsed_ms: {type: number}
        rows_read: {type: integer, format: int64, description: "The rows that the store sent, in the box or not."}
        partitions_read: {type: integer}
        partitions: {type: array, items: {type: string}}
        bbox: {$ref: "#/components/schemas/BBox"}
        cells:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [geohash, bbox]
            properties:
              geohash: {type: string}
              bbox: {$ref: "#/components/schemas/BBox"}
        indices: {type: array, items: {type: string}, description: The Elasticsearch indices that rows came from.}
    View:
      type: object
      additionalProperties: false
      required: [name, kind, source, answers]
      properties:
        name: {type: string}
        kind: {type: string, description: "The view's kind, or `source`."}
        source: {type: string}
        answers: {type: array, items: {type: string, enum: [box, latest, recent, range]}}
        problem: {type: string, description: Why it cannot be read now.}
        incomplete: {type: string, description: Why it needs a backfill.}
        columns: {type: array, items: {type: string}}
        entity: {type: array, items: {type: string}, description: This and the rest say which columns mean what.}
        time: {type: string}
        lat: {type: string}
        lon: {type: string}
        group: {type: string}
        age: {type: string}
