package elastic

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

const (
	pageRows = 2500
	// spansPerSearch keeps a search well under the limit on its clauses.
	spansPerSearch = 200
	// scrollLife has to cover what the caller does with one page.
	scrollLife = 30 * time.Minute
)

type lookup struct {
	subject *sinks.Subject
	place   string
}

// Holds implements sinks.Lister. A get sees every acknowledged write, refreshed or not.
func (v *View) Holds(ctx context.Context, subjects []*sinks.Subject) error {
	var lookups []lookup
	for _, subject := range subjects {
		subject.Stamp = 0
		own := v.index(subject.Key.Millis)
		lookups = append(lookups, lookup{subject, own})
		for _, place := range subject.Found {
			if place != own {
				lookups = append(lookups, lookup{subject, place})
			}
		}
	}
	var holding sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(bulksInFlight)
	for lookups := range slices.Chunk(lookups, pageRows) {
		group.Go(func() error { return v.get(ctx, lookups, &holding) })
	}
	return group.Wait()
}

func (v *View) get(ctx context.Context, lookups []lookup, holding *sync.Mutex) error {
	body := []byte(`{"docs":[`)
	for _, l := range lookups {
		body = append(v.appendAddress(append(body, '{'), &l.subject.Key, l.place, ""), "},"...)
	}
	answer, err := v.client.do(ctx, esapi.MgetRequest{
		Body: bytes.NewReader(append(body[:len(body)-1], "]}"...)),
		// No filter_path: it has Elasticsearch spell each document anew, with its decimals rounded to doubles.
	})
	if err != nil {
		return err
	}
	docs := answer.Get("docs").Array()
	if len(docs) != len(lookups) {
		return fmt.Errorf("a get of %d documents was answered with %d", len(lookups), len(docs))
	}
	holding.Lock()
	defer holding.Unlock()
	for i, l := range lookups {
		doc := parseHit(docs[i])
		if doc.failure.Exists() && doc.failure.Get("type").Str != "index_not_found_exception" {
			return statusError(http.StatusOK, doc.failure)
		}
		l.subject.Stamp = max(l.subject.Stamp, doc.version)
		if held, live := v.row(doc); live {
			if held.Place = l.place; !strings.Contains(l.place, strayMark) && !bytes.Equal(v.shape.Key(&held), v.shape.Key(&l.subject.Key)) {
				// Its key was changed by hand, but it is to be replaced under the subject's id.
				held = v.shape.Row(v.shape.Key(&l.subject.Key))
				held.Place, held.Stamp = l.place, doc.version
			}
			l.subject.Held = append(l.subject.Held, held)
		}
	}
	return nil
}

// Scan implements sinks.Lister.
func (v *View) Scan(ctx context.Context, spans []sinks.Span, visit func(sinks.Row) error) error {
	answer, err := v.client.do(ctx, esapi.IndicesRefreshRequest{Index: []string{v.pattern()}})
	if err == nil {
		err = shardFailure(answer)
	}
	if err != nil {
		return err
	}
	for spans := range slices.Chunk(spans, spansPerSearch) {
		covered := func(row *sinks.Row) bool { return spans[0].Covers(row.Millis) }
		if spans[0].Of != nil {
			covered = sinks.Covered(v.shape.Source, spans)
		}
		clauses := make([]string, len(spans))
		for i, span := range spans {
			clauses[i] = v.spanQuery(span)
		}
		query := fmt.Sprintf(`{"bool":{"filter":[%s,{"bool":{"should":[%s]}}]}}`, liveFilter, strings.Join(clauses, ","))
		err := v.scroll(ctx, query, func(docs []document) error {
			for _, doc := range docs {
				if row, live := v.row(doc); live && covered(&row) {
					if err := visit(row); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *View) spanQuery(span sinks.Span) string {
	filters := []string{`{"match_all":{}}`}
	if span.From != sinks.Always.From || span.To != sinks.Always.To {
		filters[0] = v.timeQuery(span)
	}
	if span.Of != nil {
		for i, value := range span.Of.Values(nil, v.shape.Time) {
			// An empty number or a NaN has no term. The rows are filtered again anyway.
			if spelled := appendValue(nil, v.shape.Columns[i].Type, value); len(value) > 0 && string(spelled) != "null" && !v.shape.Derives(i) {
				filters = append(filters, fmt.Sprintf(`{"term":{%s%s}}`, v.fields[i], spelled))
			}
		}
	}
	return `{"bool":{"filter":[` + strings.Join(filters, ",") + `]}}`
}

func (v *View) timeQuery(span sinks.Span) string {
	const limit = 1 << 53 // past any real time, and within what the date parser takes
	return fmt.Sprintf(`{"range":{%s:{"format":"epoch_millis","gte":%d,"lte":%d}}}`,
		schema.AppendJSONString(nil, []byte(v.dateField())), min(max(span.From, -limit), limit), min(max(span.To, -limit), limit))
}

// scroll visits each page of the documents that match a query, tombstones included.
func (v *View) scroll(ctx context.Context, query string, visit func([]document) error) error {
	var request esapi.Request = esapi.SearchRequest{
		Index: []string{v.pattern()}, Scroll: scrollLife, AllowPartialSearchResults: new(false),
		Body: strings.NewReader(fmt.Sprintf(`{"size":%d,"sort":["_doc"],"version":true,"query":%s}`, pageRows, query)),
	}
	var id string
	defer func() {
		if id != "" {
			// Should this fail, the scroll times out.
			_, _ = v.client.do(context.WithoutCancel(ctx), esapi.ClearScrollRequest{Body: strings.NewReader(`{"scroll_id":` + id + "}")})
		}
	}()
	for {
		answer, err := v.client.do(ctx, request)
		if err == nil {
			id, err = answer.Get("_scroll_id").Raw, shardFailure(answer)
		}
		if err != nil {
			return err
		}
		var docs []document
		answer.Get("hits.hits").ForEach(func(_, hit gjson.Result) bool {
			docs = append(docs, parseHit(hit))
			return true
		})
		if err := visit(docs); err != nil || len(docs) < pageRows {
			return err
		}
		request = esapi.ScrollRequest{Scroll: scrollLife, Body: strings.NewReader(`{"scroll_id":` + id + "}")}
	}
}

// shardFailure returns an error if an answer leaves out a shard.
func shardFailure(answer gjson.Result) error {
	if shards := answer.Get("_shards"); shards.Get("failed").Int() > 0 {
		return statusError(http.StatusOK, shards.Get("failures.0.reason"))
	}
	return nil
}
