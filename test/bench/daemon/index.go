package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/elastic/go-elasticsearch/v8"
	"github.com/elastic/go-elasticsearch/v8/esutil"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/test/bench/measure"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

// recordedAlias is the view whose requests are recorded, to give the rivals the same documents, ids and versions.
const recordedAlias = "recorded"

// drainToIndex times a backlog into Elasticsearch: ours, the client library's BulkIndexer, and ready-made requests.
func (b *bench) drainToIndex(ctx context.Context) error {
	count := scaled(1_000_000)
	f := newFleet(fleet.Config{Vehicles: vehicles}, count)
	keyspace, err := b.keyspace(ctx, f)
	if err != nil {
		return err
	}
	recorder, front := record(b.Search.URL)
	defer front.Close()
	sites := make([]*rig.Site, *rounds+1)
	for i := range sites {
		options := rig.Options{Sources: indexView(keyspace, fmt.Sprint("ours", i))}
		if i == 0 {
			options = rig.Options{Sources: indexView(keyspace, recordedAlias), SearchURL: front.URL}
		}
		if sites[i], err = b.site(ctx, options); err != nil {
			return err
		}
	}
	if err := b.backlog(ctx, keyspace, slices.Collect(f.Pings(count)), sites); err != nil {
		return err
	}
	if _, err := sites[0].Output(ctx, "run", "--once"); err != nil {
		return err
	}
	want, err := b.indexSum(ctx, recordedAlias)
	if err != nil {
		return err
	}

	sides := []struct {
		name, alias string
		run         func(round int, alias string) (measure.Usage, error)
		rounds      []measure.Usage
	}{
		{name: fmt.Sprintf("geotail, %d pings", count), alias: "ours", run: func(round int, _ string) (measure.Usage, error) {
			return b.drain(ctx, keyspace, sites[round])
		}},
		{name: "BulkIndexer with encoding/json", alias: "indexer", run: func(_ int, alias string) (measure.Usage, error) {
			return b.rivalIndex(ctx, keyspace, alias, recorder.bodies, b.bulkIndexer)
		}},
		{name: "ready-made requests", alias: "ceiling", run: func(_ int, alias string) (measure.Usage, error) {
			return b.rivalIndex(ctx, keyspace, alias, recorder.bodies, b.readyMade)
		}},
	}
	for round := 1; round <= *rounds; round++ {
		for i := range sides {
			side := &sides[i]
			alias := fmt.Sprint(side.alias, round)
			if err := measure.AwaitQuiet(ctx, b.Bed); err != nil {
				return err
			}
			usage, err := side.run(round, alias)
			if err != nil {
				return err
			}
			if got, err := b.indexSum(ctx, alias); err != nil || got != want {
				return fmt.Errorf("%s holds %s, not %s (%w)", alias, got, want, err)
			}
			side.rounds = append(side.rounds, usage)
		}
	}
	printUsageHeader()
	var medians []measure.Usage
	for _, side := range sides {
		medians = append(medians, measure.MedianUsage(side.rounds))
		printUsage(side.name, count, medians[len(medians)-1])
	}
	fmt.Printf("%.2f of BulkIndexer's CPU, at %.2f of the rate of ready-made requests\n", ratio(medians[0].CPU, medians[1].CPU), ratio(medians[2].Wall, medians[0].Wall))
	return nil
}

func indexView(keyspace, alias string) string {
	return rig.FleetSource(keyspace, "{kind: elasticsearch, name: "+alias+"}")
}

// recorder keeps the bulk requests that pass through it.
type recorder struct {
	mu     sync.Mutex
	bodies [][]byte
}

func record(target string) (*recorder, *httptest.Server) {
	address, _ := url.Parse(target) // it is the rig's own
	r, next := &recorder{}, httputil.NewSingleHostReverseProxy(address)
	return r, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, "/_bulk") {
			body, _ := io.ReadAll(request.Body) // one cut short fails the comparison
			request.Body = io.NopCloser(bytes.NewReader(body))
			r.mu.Lock()
			r.bodies = append(r.bodies, body)
			r.mu.Unlock()
		}
		next.ServeHTTP(w, request)
	}))
}

// rivalIndex makes indices like ours, then times the job that prepare returns.
func (b *bench) rivalIndex(ctx context.Context, keyspace, alias string, recorded [][]byte, prepare func(context.Context, [][]byte) (func() error, error)) (measure.Usage, error) {
	if _, err := b.site(ctx, rig.Options{Sources: indexView(keyspace, alias)}); err != nil {
		return measure.Usage{}, err
	}
	bodies, indices := make([][]byte, len(recorded)), map[string]bool{}
	for i, body := range recorded {
		bodies[i] = bytes.ReplaceAll(body, []byte(`"`+recordedAlias+"-"), []byte(`"`+alias+"-"))
		for pair := range slices.Chunk(slices.Collect(bytes.Lines(bodies[i])), 2) {
			indices[strings.TrimSuffix(gjson.GetBytes(pair[0], "index._index").Str, ".w")] = true
		}
	}
	for index := range indices {
		if _, err := b.Search.Request(ctx, http.MethodPut, "/"+index, ""); err != nil {
			return measure.Usage{}, err
		}
	}
	job, err := prepare(ctx, bodies)
	if err != nil {
		return measure.Usage{}, err
	}
	return measure.Job(b.Bed, job)
}

func (b *bench) readyMade(ctx context.Context, bodies [][]byte) (func() error, error) {
	texts := make([]string, len(bodies))
	for i, body := range bodies {
		texts[i] = string(body)
	}
	return func() error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(4)
		for _, text := range texts {
			group.Go(func() error {
				_, err := b.Search.Request(ctx, http.MethodPost, "/_bulk?filter_path=errors", text)
				return err
			})
		}
		return group.Wait()
	}, nil
}

type document struct {
	Vehicle  string    `json:"vehicle_id"`
	Time     time.Time `json:"event_time"`
	Lat      float64   `json:"lat"`
	Lon      float64   `json:"lon"`
	Speed    int       `json:"speed"`
	Depot    string    `json:"depot_id"`
	Location struct {
		Lat float64 `json:"lat"`
		Lon float64 `json:"lon"`
	} `json:"location"`

	index, id string
	version   int64
}

func (b *bench) bulkIndexer(ctx context.Context, bodies [][]byte) (func() error, error) {
	var documents []document
	for _, body := range bodies {
		for pair := range slices.Chunk(slices.Collect(bytes.Lines(body)), 2) {
			action := gjson.GetBytes(pair[0], "index")
			doc := document{index: action.Get("_index").Str, id: action.Get("_id").Str, version: action.Get("version").Int()}
			if err := json.Unmarshal(pair[1], &doc); err != nil {
				return nil, err
			}
			documents = append(documents, doc)
		}
	}
	client, err := elasticsearch.NewClient(elasticsearch.Config{Addresses: []string{b.Search.URL}})
	if err != nil {
		return nil, err
	}
	indexer, err := esutil.NewBulkIndexer(esutil.BulkIndexerConfig{Client: client})
	return func() error {
		for i := range documents {
			doc := &documents[i]
			body, err := json.Marshal(doc)
			if err == nil {
				err = indexer.Add(ctx, esutil.BulkIndexerItem{
					Action: "index", Index: doc.index, DocumentID: doc.id, Version: &doc.version, VersionType: "external", Body: bytes.NewReader(body),
				})
			}
			if err != nil {
				return err
			}
		}
		return indexer.Close(ctx)
	}, err
}

// indexSum stands for an alias's documents. It deletes them, so that their merges do not slow the next side.
func (b *bench) indexSum(ctx context.Context, alias string) (string, error) {
	if _, err := b.Search.Request(ctx, http.MethodPost, "/"+alias+"/_refresh", ""); err != nil {
		return "", err
	}
	answer, err := b.Search.Request(ctx, http.MethodPost, "/"+alias+"/_search", `{"size":0,"track_total_hits":true,"aggs":{
		"speed":{"sum":{"field":"speed"}},"north":{"max":{"field":"lat"}},"last":{"max":{"field":"event_time"}},"indices":{"terms":{"field":"_index"}}}}`)
	if err != nil {
		return "", err
	}
	for _, index := range gjson.GetBytes(answer, "aggregations.indices.buckets.#.key").Array() {
		if _, err := b.Search.Request(ctx, http.MethodDelete, "/"+index.Str, ""); err != nil {
			return "", err
		}
	}
	return gjson.GetBytes(answer, "[hits.total.value,aggregations.speed.value,aggregations.north.value,aggregations.last.value]").Raw, nil
}
