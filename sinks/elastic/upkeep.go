package elastic

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"github.com/geotail/geotail/sinks"
)

const (
	sweepInterval = time.Hour
	// tombstoneLife is how long a tombstone or an expired row keeps an older write out.
	// A daemon further behind than that mends its own stale write from its log.
	tombstoneLife = "1d"
)

// Upkeep implements sinks.Writer. It follows the registry, and removes what the alias has long hidden.
func (v *View) Upkeep(ctx context.Context, _ func([]sinks.Row) error) error {
	if v.registry != nil {
		if err := v.registry.Refresh(ctx); err != nil {
			return err
		}
		v.env.Stats.Unregistered.Store(int64(v.registry.Unregistered()))
	}
	if time.Since(v.sweptAt) < sweepInterval {
		return nil
	}
	if err := v.dropOldIndices(ctx); err != nil {
		return err
	}
	if err := v.removeHidden(ctx); err != nil {
		return err
	}
	v.sweptAt = time.Now()
	return nil
}

func (v *View) dropOldIndices(ctx context.Context) error {
	if v.shape.Retention == 0 {
		return nil
	}
	indices, err := v.indexIDs(ctx, v.pattern())
	if err != nil {
		return err
	}
	for name := range indices {
		if end, dated := v.indexEnd(name); dated && time.Since(end) > v.shape.Retention {
			if _, err := v.client.do(ctx, esapi.IndicesDeleteRequest{Index: []string{name}}); err != nil && !isStatus(err, http.StatusNotFound) {
				return err
			}
			v.created.Delete(name)
		}
	}
	return nil
}

// removeHidden deletes by version, so a document that was written again meanwhile stays.
func (v *View) removeHidden(ctx context.Context) error {
	query := fmt.Sprintf(`{"range":{"%s":{"lt":"now-%s"}}}`, expiresField, tombstoneLife)
	if v.shape.Retention > 0 {
		// Rows past the retention go with their whole index.
		retained := sinks.Span{From: sinks.Always.From, To: time.Now().Add(-v.shape.Retention).UnixMilli()}
		query = fmt.Sprintf(`{"bool":{"filter":%s,"must_not":%s}}`, query, v.timeQuery(retained))
	}
	return v.scroll(ctx, query, func(docs []document) error {
		var batch sinks.Batch
		for _, doc := range docs {
			batch.Removals = append(batch.Removals, &sinks.Row{Place: doc.index + strayMark + doc.id, Stamp: doc.version})
		}
		_, err := v.Write(ctx, batch)
		return err
	})
}
