package elastic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/elastic/elastic-transport-go/v8/elastictransport"
	"github.com/elastic/go-elasticsearch/v8/esapi"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/config"
)

// requestTimeout bounds a request to a server that has stopped answering; the library has no limit.
const requestTimeout = time.Minute

// client sends esapi requests over the library's plain transport. Its full
// client reports a write as failed, after it was applied, if a proxy drops a header.
type client struct{ transport esapi.Transport }

func newClient(cfg config.Elasticsearch) (*client, error) {
	if len(cfg.Addresses) == 0 {
		return nil, errors.New("an elasticsearch view needs `elasticsearch: {addresses: [URL]}` at the top of the config")
	}
	var addresses []*url.URL
	for _, address := range cfg.Addresses {
		parsed, err := url.Parse(strings.TrimRight(address, "/"))
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, parsed)
	}
	tlsConfig, err := cfg.TLS.Config()
	if err != nil {
		return nil, err
	}
	connections := http.DefaultTransport.(*http.Transport).Clone()
	connections.TLSClientConfig, connections.MaxIdleConnsPerHost = tlsConfig, 16
	connections.DisableCompression = true // it would cost both sides more than it saves on a LAN
	// Its retries have no pause, so they only serve to reach another address.
	retries := elastictransport.WithMaxRetries(len(addresses) - 1)
	if len(addresses) == 1 {
		retries = elastictransport.WithDisableRetry()
	}
	transport, err := elastictransport.NewClient(
		elastictransport.WithURLs(addresses...), elastictransport.WithTransport(connections), retries,
		elastictransport.WithBasicAuth(cfg.Username, cfg.Password.Reveal()), elastictransport.WithAPIKey(cfg.APIKey.Reveal()))
	return &client{transport}, err
}

// StatusError is an answer from Elasticsearch that is not a success.
type StatusError struct {
	Status       int
	Type, Reason string
	// RetryAfter is the pause that the server asked for, if it did.
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("Elasticsearch answered %d %s: %s", e.Status, cmp.Or(e.Type, http.StatusText(e.Status)), e.Reason)
	if e.Status == http.StatusUnauthorized {
		text += "; check elasticsearch.username and password, or api_key"
	}
	return text
}

func statusError(status int, cause gjson.Result) *StatusError {
	// A long value would crowd out what is wrong with it.
	reason, _, _ := strings.Cut(cause.Get("reason").String(), ". Preview of field's value")
	if deeper := cause.Get("caused_by.reason"); deeper.Exists() {
		reason += ": " + deeper.String()
	}
	return &StatusError{Status: status, Type: cause.Get("type").String(), Reason: reason}
}

func isStatus(err error, status int) bool {
	answer, ok := errors.AsType[*StatusError](err)
	return ok && answer.Status == status
}

// do returns the body of a successful answer.
func (c *client) do(ctx context.Context, request esapi.Request) (gjson.Result, error) {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var body strings.Builder
	response, err := request.Do(limited, c.transport)
	if err == nil {
		_, err = io.Copy(&body, response.Body)
		err = errors.Join(err, response.Body.Close())
	}
	switch {
	case ctx.Err() != nil:
		return gjson.Result{}, ctx.Err()
	case limited.Err() != nil:
		return gjson.Result{}, fmt.Errorf("no answer from Elasticsearch within %s", requestTimeout)
	case err != nil:
		return gjson.Result{}, fmt.Errorf("reach Elasticsearch: %w", err)
	}
	answer := gjson.Parse(body.String())
	if response.IsError() {
		failure := statusError(response.StatusCode, answer.Get("error"))
		if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
			failure.RetryAfter = time.Duration(seconds) * time.Second
		}
		return gjson.Result{}, failure
	}
	return answer, nil
}
