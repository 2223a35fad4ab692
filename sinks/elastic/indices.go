package elastic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"
	"github.com/tidwall/gjson"
)

const (
	indexInfix = "-gt-"
	// earlyIndex holds event times from before earliest, which are clocks that
	// were never set and would otherwise make thousands of indices. init creates
	// it, so the alias exists from the start.
	earlyIndex = "early"
	earliest   = 1_262_304_000_000 // 2010
	// writeSuffix names each index's own alias. Writing through it with
	// require_alias keeps Elasticsearch from making up an index with no mapping.
	writeSuffix = ".w"
	dayMillis   = 24 * 3600 * 1000
)

var indexLayouts = map[string]string{"day": "2006.01.02", "month": "2006.01"}

func (v *View) pattern() string { return v.alias + indexInfix + "*" }

func (v *View) anchor() string { return v.alias + indexInfix + earlyIndex }

// index returns the name of the index for an event time.
func (v *View) index(millis int64) string {
	if millis < earliest {
		return v.anchor()
	}
	day := millis / dayMillis
	if name, known := v.indexNames.Load(day); known {
		return name.(string)
	}
	name := v.alias + indexInfix + time.UnixMilli(millis).UTC().Format(indexLayouts[v.options.IndexPer])
	v.indexNames.Store(day, name)
	return name
}

// indexEnd returns the time at which an index's events end.
func (v *View) indexEnd(name string) (time.Time, bool) {
	start, err := time.Parse(indexLayouts[v.options.IndexPer], strings.TrimPrefix(name, v.alias+indexInfix))
	if v.options.IndexPer == "month" {
		return start.AddDate(0, 1, 0), err == nil
	}
	return start.AddDate(0, 0, 1), err == nil
}

// ensureIndex creates an index from the template, unless it exists.
func (v *View) ensureIndex(ctx context.Context, name string) error {
	if _, known := v.created.Load(name); known {
		return nil
	}
	v.creating.Lock()
	defer v.creating.Unlock()
	if _, known := v.created.Load(name); known {
		return nil
	}
	// Without its anchor the view has been wiped, and perhaps its template too.
	if _, err := v.Identity(ctx); err != nil {
		return err
	}
	if template, err := v.storedTemplate(ctx); err != nil || !template.Exists() {
		return cmp.Or(err, fmt.Errorf("index template %s does not exist: run `geotail init`", v.alias))
	}
	if err := v.createIndex(ctx, name); err != nil {
		return err
	}
	v.created.Store(name, true)
	return nil
}

func (v *View) createIndex(ctx context.Context, name string) error {
	_, err := v.client.do(ctx, esapi.IndicesCreateRequest{Index: name})
	if answer, ok := errors.AsType[*StatusError](err); ok && answer.Type == "resource_already_exists_exception" {
		return nil
	}
	return err
}

// Identity implements sinks.Setup. It tells apart clusters that answer at one address.
func (v *View) Identity(ctx context.Context) (string, error) {
	id, err := v.anchorID(ctx)
	if err == nil && id == "" {
		err = fmt.Errorf("index %s does not exist: run `geotail init`", v.anchor())
	}
	return id, err
}

func (v *View) anchorID(ctx context.Context) (string, error) {
	ids, err := v.indexIDs(ctx, v.anchor())
	return ids[v.anchor()], err
}

// indexIDs returns the UUID of each index that a name, an alias or a pattern stands for.
func (v *View) indexIDs(ctx context.Context, name string) (map[string]string, error) {
	answer, err := v.client.do(ctx, esapi.IndicesGetSettingsRequest{Index: []string{name}, Name: []string{"index.uuid"}, IgnoreUnavailable: new(true)})
	ids := map[string]string{}
	answer.ForEach(func(index, settings gjson.Result) bool {
		ids[index.String()] = settings.Get("settings.index.uuid").String()
		return true
	})
	return ids, err
}
