package elastic

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/elastic/go-elasticsearch/v8/esapi"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/sinks"
)

const (
	bulkRows      = 2000
	bulkBytes     = 4 << 20
	bulksInFlight = 4
	// bulkAttempts is how many answers in a row may take nothing before the caller hears of it.
	bulkAttempts = 3
)

// badDocument lists the errors that are a document's own fault. Others with
// status 400, such as a closed index, pass.
var badDocument = []string{"document_parsing_exception", "mapper_parsing_exception", "strict_dynamic_mapping_exception", "illegal_argument_exception"}

type write struct {
	row    *sinks.Row
	remove bool
}

// Write implements sinks.Writer.
func (v *View) Write(ctx context.Context, batch sinks.Batch) ([]sinks.Refusal, error) {
	if v.registry != nil && len(batch.Puts) > 0 {
		if err := v.registry.Load(ctx, batch.Puts); err != nil {
			return nil, err
		}
	}
	writes := make([]write, 0, len(batch.Puts)+len(batch.Removals))
	for _, row := range batch.Puts {
		writes = append(writes, write{row: row})
	}
	for _, row := range batch.Removals {
		writes = append(writes, write{row, true})
	}
	var (
		refusals []sinks.Refusal
		refusing sync.Mutex
	)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(bulksInFlight)
	for writes := range slices.Chunk(writes, bulkRows) {
		group.Go(func() error {
			return v.deliver(ctx, writes, func(refusal sinks.Refusal) {
				refusing.Lock()
				defer refusing.Unlock()
				refusals = append(refusals, refusal)
			})
		})
	}
	err := group.Wait()
	return refusals, err
}

// deliver sends writes until each is done or refused, for as long as it gets anywhere.
func (v *View) deliver(ctx context.Context, writes []write, refuse func(sinks.Refusal)) error {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.MaxInterval = 50*time.Millisecond, 2*time.Second
	for fruitless := 0; ; {
		left, err := v.bulk(ctx, writes, refuse)
		if fruitless++; len(left) < len(writes) {
			fruitless = 0
		}
		if writes = left; len(writes) == 0 || fruitless == bulkAttempts {
			return err
		}
		if err == nil {
			continue
		}
		wait := pause.NextBackOff()
		if answer, ok := errors.AsType[*StatusError](err); ok {
			wait = max(wait, min(answer.RetryAfter, time.Minute))
		}
		v.env.Stats.Retries.Add(1)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
	}
}

// bulk sends as many of the writes as fit in one request. It returns those left
// to do, and why if any of them failed.
func (v *View) bulk(ctx context.Context, writes []write, refuse func(sinks.Refusal)) (left []write, err error) {
	// Not pooled: after an early answer, the transport may still be reading it.
	var body []byte
	sent, place := 0, ""
	for ; sent < len(writes) && len(body) < bulkBytes; sent++ {
		w := writes[sent]
		if w.row.Place != place && !strings.Contains(w.row.Place, strayMark) {
			if err := v.ensureIndex(ctx, w.row.Place); err != nil {
				return writes, err
			}
			place = w.row.Place
		}
		if body = v.appendAction(body, w); sent == 0 {
			body = slices.Grow(body, min(len(body)*len(writes)*11/10, bulkBytes))
		}
	}
	answer, err := v.client.do(ctx, esapi.BulkRequest{
		Body: bytes.NewReader(body), RequireAlias: new(true),
		// Each item needs its status, or those that succeed vanish and the rest shift.
		FilterPath: []string{"errors", "items.*.status", "items.*.error"},
	})
	if err != nil {
		return writes, err
	}
	if answer.Get("errors").Type == gjson.False {
		return writes[sent:], nil
	}
	items := answer.Get("items").Array()
	if len(items) != sent {
		return writes, fmt.Errorf("a bulk request of %d items was answered with %d", sent, len(items))
	}
	for i, item := range items {
		result := item.Get("*")
		status := int(result.Get("status").Int())
		switch cause := result.Get("error"); {
		case !cause.Exists():
		case status == http.StatusConflict:
			refuse(sinks.Refusal{Row: writes[i].row})
		case status == http.StatusBadRequest && !writes[i].remove && isBadDocument(cause):
			refuse(sinks.Refusal{Row: writes[i].row, Cause: sinks.Rejected, Reason: statusError(status, cause).Reason})
		default:
			if status == http.StatusNotFound {
				v.created.Delete(writes[i].row.Place)
			}
			left, err = append(left, writes[i]), statusError(status, cause)
		}
	}
	return append(left, writes[sent:]...), err
}

func isBadDocument(cause gjson.Result) bool {
	kind := cause.Get("type").String()
	// Lucene's limit on a term has no error type of its own.
	return slices.Contains(badDocument, kind) && (kind != "illegal_argument_exception" || strings.Contains(cause.Get("reason").String(), "immense term"))
}

func (v *View) appendAction(dst []byte, w write) []byte {
	// A document addressed by its id is deleted outright, unless its version is higher.
	stray := strings.Contains(w.row.Place, strayMark)
	if stray {
		dst = append(dst, `{"delete":{"version_type":"external_gte",`...)
	} else {
		dst = append(dst, `{"index":{"version_type":"external",`...)
	}
	dst = append(v.appendAddress(dst, w.row, w.row.Place, writeSuffix), `,"version":`...)
	dst = append(strconv.AppendInt(dst, w.row.Stamp, 10), "}}\n"...)
	switch {
	case stray:
		return dst
	case w.remove:
		return append(appendTombstone(dst), '\n')
	}
	return append(v.appendDocument(dst, w.row), '\n')
}
