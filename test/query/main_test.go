//go:build servers

// Package query tests the query commands, the HTTP API and the page against real servers.
package query

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/query"
	"github.com/geotail/geotail/test/rig"
)

var bed *rig.Bed

func TestMain(m *testing.M) {
	openapi3filter.RegisterBodyDecoder("application/geo+json", openapi3filter.JSONBodyDecoder)
	rig.Main(m, &bed, rig.BedOptions{})
}

var specification = sync.OnceValues(func() (*openapi3.T, error) {
	return openapi3.NewLoader().LoadFromFile("../../internal/server/openapi.yaml")
})

type reply struct {
	status int
	header http.Header
	body   string
}

// fetch asks for a path with its query string.
func fetch(t *testing.T, site *rig.Site, path string) reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, site.URL+path, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err, path)
	return reply{response.StatusCode, response.Header, string(body)}
}

// get is fetch, and holds the reply to the OpenAPI file.
func get(t *testing.T, site *rig.Site, path string) reply {
	t.Helper()
	got := fetch(t, site, path)
	spec, err := specification()
	require.NoError(t, err)
	address, err := url.Parse(path)
	require.NoError(t, err)
	item := spec.Paths.Value(address.Path)
	require.NotNil(t, item, "the OpenAPI file lacks %s", address.Path)
	require.NoError(t, openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{
			Request: &http.Request{Method: http.MethodGet, URL: address},
			Route:   &routers.Route{Spec: spec, PathItem: item, Operation: item.Get},
		},
		Status: got.status, Header: got.header, Body: io.NopCloser(strings.NewReader(got.body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	}), path)
	return got
}

type page struct {
	Rows []json.RawMessage `json:"rows"`
	query.Summary
}

func (r reply) page(t *testing.T) (p page) {
	t.Helper()
	require.Equal(t, http.StatusOK, r.status, r.body)
	require.NoError(t, json.Unmarshal([]byte(r.body), &p))
	return p
}

func (p page) lines() []string {
	lines := make([]string, len(p.Rows))
	for i, row := range p.Rows {
		lines[i] = string(row)
	}
	return lines
}

// allPages follows the cursors, and returns each row as its line of JSON.
func allPages(t *testing.T, site *rig.Site, path string) (rows []string, pages int) {
	t.Helper()
	for next := path; ; {
		p := fetch(t, site, next).page(t)
		require.False(t, p.Partial, path)
		require.Len(t, p.Rows, int(p.Count))
		if rows, pages = append(rows, p.lines()...), pages+1; p.Cursor == "" {
			return rows, pages
		}
		next = path + "&cursor=" + p.Cursor
	}
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// column spells one field of each line of JSON.
func column(t *testing.T, rows []string, name string) []string {
	t.Helper()
	values := make([]string, len(rows))
	for i, row := range rows {
		var fields map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(row), &fields), row)
		if values[i] = string(fields[name]); bytes.HasPrefix(fields[name], []byte(`"`)) {
			require.NoError(t, json.Unmarshal(fields[name], &values[i]))
		}
	}
	return values
}

var cursorFlag = regexp.MustCompile(`--cursor (\S+)`)

// cursorIn returns the cursor that a command printed, or "".
func cursorIn(stderr string) string {
	if match := cursorFlag.FindStringSubmatch(stderr); match != nil {
		return match[1]
	}
	return ""
}

// serve starts `geotail serve`, and waits until it listens.
func serve(t *testing.T, site *rig.Site) {
	t.Helper()
	process, err := site.Spawn("serve")
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	rig.MustEventually(t, func() error {
		_, _, err := site.Get(t.Context(), "/healthz")
		return err
	})
}
