package server

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/geotail/geotail/internal/query"
)

const (
	defaultLimit   = 10_000
	maxLimit       = 1_000_000
	defaultTimeout = 30 * time.Second
	maxTimeout     = 10 * time.Minute
	// maxHeldBytes bounds a page that is held back until its headers are known.
	maxHeldBytes = 2 << 20
)

var contentTypes = map[query.Format]string{
	query.JSON:      jsonType,
	query.JSONLines: "application/x-ndjson",
	query.CSV:       "text/csv; charset=utf-8",
	query.GeoJSON:   "application/geo+json",
	query.Table:     "text/plain; charset=utf-8",
}

// query never gives a part in silence. JSON says in its body where it ends. The
// other formats are files that tools take as whole, so they are either all the
// rows or, if the client asks for pages, a page with its cursor in the headers.
func (h *handler) query(kind query.Kind, w http.ResponseWriter, r *http.Request) error {
	request, values, err := parse(kind, r)
	if err != nil {
		return err
	}
	slots := h.lookups
	if kind == query.Box || kind == query.Range || request.Total > defaultLimit {
		slots = h.scans
	}
	if err := slots.take(r.Context()); err != nil {
		return err
	}
	defer slots.release()
	targets, err := h.Targets(r.Context())
	if err != nil {
		return err
	}
	target, err := request.Choose(targets)
	if err != nil {
		return err
	}
	out := &response{w: w, format: request.Format, target: target}
	switch paged := values.Has("limit") || values.Has("cursor") || values.Has("timeout"); {
	case request.Format == query.JSON:
		setPage(request)
		// An error after the first rows is in the body.
		if _, err = request.Run(r.Context(), target, out); !out.begun {
			return err
		}
		return nil
	case paged:
		setPage(request)
		return out.page(r, request)
	}
	return out.download(r.Context(), request)
}

func parse(kind query.Kind, r *http.Request) (*query.Request, url.Values, error) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, nil, &failure{http.StatusBadRequest, "the query string is malformed: " + err.Error()}
	}
	request, err := query.Parse(kind, values, time.Now())
	if err != nil {
		return nil, nil, err
	}
	switch request.Format = cmp.Or(request.Format, query.JSON); {
	case request.Limit > maxLimit:
		err = &failure{http.StatusBadRequest, fmt.Sprintf("limit: the most is %d; go on with the cursor for more", maxLimit)}
	case request.Timeout > maxTimeout:
		err = &failure{http.StatusBadRequest, fmt.Sprintf("timeout: the most is %s; go on with the cursor for more", maxTimeout)}
	case request.Explain && request.Format != query.JSON && request.Format != query.GeoJSON:
		err = &failure{http.StatusBadRequest, fmt.Sprintf("explain: %s has no room for it; use format json or geojson", request.Format)}
	}
	return request, values, err
}

func setPage(request *query.Request) {
	if request.Timeout = cmp.Or(request.Timeout, defaultTimeout); !request.Count {
		request.Limit = cmp.Or(request.Limit, defaultLimit)
	}
}

// response sends its headers with its first bytes, so that until then an error can take their place.
type response struct {
	w      http.ResponseWriter
	format query.Format
	target *query.Target
	begun  bool
}

func (o *response) Write(data []byte) (int, error) {
	if header := o.w.Header(); !o.begun {
		o.begun = true
		header.Set("Content-Type", contentTypes[o.format])
		header.Set("Geotail-View", url.PathEscape(o.target.Name))
		if o.target.Incomplete != "" {
			header.Set("Geotail-Incomplete", "true")
		}
	}
	return o.w.Write(data)
}

func (o *response) page(r *http.Request, request *query.Request) error {
	var held bytes.Buffer
	request.MaxBytes = maxHeldBytes
	summary, err := request.Run(r.Context(), o.target, &held)
	if err != nil {
		return err
	}
	header := o.w.Header()
	header.Set("Content-Length", strconv.Itoa(held.Len()))
	header.Set("Geotail-Partial", strconv.FormatBool(summary.Partial))
	if summary.Cursor != "" {
		next := r.URL.Query()
		next.Set("cursor", summary.Cursor)
		header.Set("Geotail-Next-Cursor", summary.Cursor)
		header.Set("Link", fmt.Sprintf(`<?%s>; rel="next"`, next.Encode()))
	}
	_, _ = o.Write(held.Bytes()) // the client has gone
	return nil
}

func (o *response) download(ctx context.Context, request *query.Request) error {
	ctx, cancel := context.WithTimeout(ctx, maxTimeout)
	defer cancel()
	_, err := request.Run(ctx, o.target, o)
	switch {
	case err != nil && o.begun:
		panic(http.ErrAbortHandler) // a broken transfer is the one signal that every client notices
	case err != nil && ctx.Err() != nil:
		return &failure{http.StatusGatewayTimeout, fmt.Sprintf("no answer within %s: narrow the query, or ask for pages with limit", maxTimeout)}
	}
	return err
}
