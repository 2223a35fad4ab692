package server

import (
	"context"
	_ "embed" // for the OpenAPI file
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/geotail/geotail/internal/query"
)

//go:embed openapi.yaml
var openAPI string

// briefTimeout bounds the requests that are not queries.
const briefTimeout = 10 * time.Second

type handler struct {
	Options
	// Scans can run for minutes, so the lookups that screens wait for have slots of their own.
	scans, lookups slots
}

func newHandler(options Options) http.Handler {
	h := &handler{Options: options, scans: make(slots, options.Concurrency), lookups: make(slots, options.Concurrency)}
	mux := http.NewServeMux()
	for path, route := range h.routes() {
		mux.Handle(path, route)
	}
	mux.Handle("/v1/", h.private(func(_ http.ResponseWriter, r *http.Request) error {
		return &failure{http.StatusNotFound, fmt.Sprintf("there is no %.60q: see /openapi.yaml", r.URL.Path)}
	}))
	mux.Handle("/", pageHandler())
	return h.guard(mux)
}

// routes has every path that the OpenAPI file describes.
func (h *handler) routes() map[string]http.Handler {
	routes := map[string]http.Handler{
		"/v1/views":  h.private(h.brief(h.views)),
		"/v1/groups": h.private(h.brief(h.groups)),
		"/v1/status": h.private(h.brief(h.status)),
		"/metrics": h.private(func(w http.ResponseWriter, r *http.Request) error {
			h.Metrics.ServeHTTP(w, r)
			return nil
		}),
		"/healthz":      text("text/plain; charset=utf-8", "ok\n"),
		"/readyz":       http.HandlerFunc(h.readyz),
		"/openapi.yaml": text("application/yaml", openAPI),
	}
	for _, kind := range query.Kinds {
		routes["/v1/"+string(kind)] = h.private(func(w http.ResponseWriter, r *http.Request) error { return h.query(kind, w, r) })
	}
	return routes
}

func text(contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(w, body)
	}
}

// readyz answers probes, which carry no token, but tells the cause only to those who may read the status.
func (h *handler) readyz(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), briefTimeout)
	defer cancel()
	switch err := h.Ready(ctx); {
	case err == nil:
		text("text/plain; charset=utf-8", "ready\n")(w, r)
	case h.admit(r) == nil:
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
	default:
		http.Error(w, "not ready", http.StatusServiceUnavailable)
	}
}

// brief runs an endpoint in a slot for lookups, and within briefTimeout.
func (h *handler) brief(serve endpoint) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), briefTimeout)
		defer cancel()
		if err := h.lookups.take(ctx); err != nil {
			return err
		}
		defer h.lookups.release()
		return serve(w, r.WithContext(ctx))
	}
}

func (h *handler) status(w http.ResponseWriter, r *http.Request) error {
	daemons, err := h.Daemons(r.Context())
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", jsonType)
	_ = daemons.WriteJSON(w) // the client has gone
	return nil
}
