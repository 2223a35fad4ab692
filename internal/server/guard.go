package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/geotail/geotail/internal/query"
)

const jsonType = "application/json"

// endpoint returns an error only if it has sent nothing.
type endpoint func(http.ResponseWriter, *http.Request) error

// failure is an error with its status. Any other error is the fault of the request or of a store.
type failure struct {
	status  int
	message string
}

func (f *failure) Error() string { return f.message }

func (h *handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	code := http.StatusServiceUnavailable
	if known, ok := errors.AsType[*failure](err); ok {
		code = known.status
	} else if errors.Is(err, query.ErrInvalid) {
		code = http.StatusBadRequest
	}
	h.Log.Debug("request failed", zap.String("path", r.URL.Path), zap.Int("status", code), zap.Error(err))
	switch code {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", "GET, HEAD")
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, code, map[string]string{"error": err.Error()})
}

func writeJSON[T any](w http.ResponseWriter, code int, value T) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value) // the client has gone
}

// guard applies what holds for every path. No answer has a CORS header, so a
// browser shows none to a page from elsewhere.
func (h *handler) guard(next http.Handler) http.Handler {
	policy := contentPolicy(h.Config.HTTP.TileURL)
	return http.HandlerFunc(func(plain http.ResponseWriter, r *http.Request) {
		w := impatient{plain}
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		switch {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			h.fail(w, r, &failure{http.StatusMethodNotAllowed, "only GET is served: put the parameters in the URL"})
		case r.ContentLength != 0:
			// The server would wait for the rest of a body, with no deadline.
			header.Set("Connection", "close")
			h.fail(w, r, &failure{http.StatusBadRequest, "a request takes no body: put the parameters in the URL"})
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// impatient gives up on a client that stops reading, however long the answer took to find.
type impatient struct{ http.ResponseWriter }

func (w impatient) Write(data []byte) (int, error) {
	if err := http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(data)
}

// private serves an endpoint to those who may read the data.
func (h *handler) private(serve endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := h.admit(r)
		if err == nil {
			err = serve(w, r)
		}
		if err != nil {
			h.fail(w, r, err)
		}
	}
}

func (h *handler) admit(r *http.Request) error {
	if token := h.Config.HTTP.Token; token.IsSet() {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		have, want := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(token.Reveal()))
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(have[:], want[:]) == 0 {
			return &failure{http.StatusUnauthorized, "the token is missing or wrong: send http.token as `Authorization: Bearer TOKEN`"}
		}
		return nil
	}
	// With no token, being on this machine is the only credential, and the operator's browser is.
	// A stranger's page can have its own name resolve to loopback, but that name stays in Host.
	if !isLoopback(r.Host) {
		return &failure{http.StatusForbidden, fmt.Sprintf("host %.80q is not served without a token: use localhost or 127.0.0.1, or set http.token", r.Host)}
	}
	// It could also time queries, or run many, without seeing their answers.
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return &failure{http.StatusForbidden, "requests from other web sites are refused: paste the address into the browser's own address bar"}
	}
	return nil
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

// slots bounds how many requests run at once.
type slots chan struct{}

// queueTime is how long a request waits for a slot.
const queueTime = 2 * time.Second

func (s slots) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(queueTime):
		return &failure{http.StatusTooManyRequests, fmt.Sprintf("%d such queries are running already: try again shortly, or give this load to `geotail serve`", cap(s))}
	}
}

func (s slots) release() { <-s }
