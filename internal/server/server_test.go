package server

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/query"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// faulty is a view that gives some rows and then does as it is told, which a real one cannot be made to.
type faulty struct {
	shape *sinks.Shape
	rows  int64
	then  func(context.Context) error
}

func (f *faulty) Shape() *sinks.Shape { return f.shape }

func (f *faulty) Box(ctx context.Context, _ geo.Box, read sinks.Read) error {
	for millis := range f.rows {
		if read.After != nil && millis <= read.After.Millis {
			continue
		}
		if err := read.Visit(f.shape.Pack([][]byte{cql.Text(strings.Repeat("v", 200)), cql.BigInt(millis)})); err != nil {
			return err
		}
	}
	return f.then(ctx)
}

type fixture struct {
	*Server
	t      *testing.T
	client *http.Client
}

func start(t *testing.T, settings string, rows int64, then func(context.Context) error) fixture {
	cfg, err := config.Parse([]byte("listen: 127.0.0.1:0\n"+settings+`
sources: [{table: k.r, entity: v, time: ts, position: {lat: lat, lon: lon}, views: [{kind: geohash, name: cells}]}]`), "geotail.yaml")
	require.NoError(t, err)
	table, err := schema.NewTable(schema.TableID{1}, "k", "r", []schema.Column{
		cql.Column("v", "text", schema.PartitionKey), cql.Column("ts", "timestamp", schema.Clustering),
		cql.Column("lat", "double", schema.Regular), cql.Column("lon", "double", schema.Regular),
	})
	require.NoError(t, err)
	source, err := sinks.ResolveSource(cfg.Sources[0], schema.NewCatalog(table))
	require.NoError(t, err)
	targets := []query.Target{{Name: "cells", Source: "k.r", Reader: &faulty{sinks.NewShape(source, source.Lat, source.Lon), rows, then}}}
	server, err := Listen(Options{
		Config: cfg, Log: zap.NewNop(), Concurrency: 2, Metrics: text("text/plain", "metrics"),
		Targets: func(context.Context) ([]query.Target, error) { return targets, nil },
		Ready:   func(context.Context) error { return errors.New("node 10.0.0.1 is down") },
	})
	require.NoError(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, server.Serve(t.Context())) })
	t.Cleanup(serving.Wait)
	return fixture{server, t, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
}

func succeed(context.Context) error { return nil }

type reply struct {
	status int
	header http.Header
	body   string
	err    error
}

// get takes headers as names and values in turn.
func (f fixture) get(path string, headers ...string) reply {
	request, err := http.NewRequestWithContext(f.t.Context(), http.MethodGet, f.URL+path, nil)
	require.NoError(f.t, err)
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := f.client.Do(request)
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body), err}
}

const anyBox = "/v1/box?lat=0:1"

func TestTheOpenAPIFileHasEveryRouteAndParameter(t *testing.T) {
	spec, err := openapi3.NewLoader().LoadFromData([]byte(openAPI))
	require.NoError(t, err)
	require.NoError(t, spec.Validate(t.Context()))
	assert.ElementsMatch(t, slices.Collect(maps.Keys((&handler{}).routes())), slices.Collect(maps.Keys(spec.Paths.Map())))
	for _, kind := range query.Kinds {
		var taken, described []string
		for _, parameter := range kind.Parameters() {
			taken = append(taken, parameter.Name)
		}
		for _, parameter := range spec.Paths.Value("/v1/" + string(kind)).Get.Parameters {
			described = append(described, parameter.Value.Name)
		}
		assert.Equal(t, taken, described, kind)
	}
	parameters := spec.Components.Parameters
	assert.EqualValues(t, maxLimit, *parameters["limit"].Value.Schema.Value.Max)
	assert.Len(t, parameters["format"].Value.Schema.Value.Enum, len(contentTypes))
	assert.Len(t, spec.Components.Responses["Rows"].Value.Content, len(contentTypes))
}

func TestErrorsAreJSON(t *testing.T) {
	f := start(t, "", 1, succeed)
	for path, want := range map[string]string{
		"/v1/box":                       "400 the box is missing",
		anyBox + "&limit=1000001":       "400 limit: the most is 1000000",
		anyBox + "&timeout=1h":          "400 timeout: the most is 10m",
		anyBox + "&explain&format=csv":  "400 explain: csv has no room",
		anyBox + "&view=cell":           `400 view: the config has no view "cell": did you mean "cells"?`,
		anyBox + "&from=%zz":            "400 the query string is malformed",
		"/v1/latest?group=a":            "400 no view answers latest queries",
		"/v1/latest?group=a&view=cells": "400 view: cells does not answer latest queries",
		"/v1/boxes":                     "404 there is no",
	} {
		got := f.get(path)
		assert.Contains(t, fmt.Sprint(got.status, " ", gjson.Get(got.body, "error").Str), want)
		assert.Equal(t, jsonType, got.header.Get("Content-Type"))
	}
	response, err := f.client.Post(f.URL+anyBox, "text/plain", nil)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusMethodNotAllowed, response.StatusCode)
	assert.Equal(t, http.StatusRequestHeaderFieldsTooLarge, f.get(anyBox+strings.Repeat("0", 2*maxHeaderBytes)).status)
}

func TestWithNoTokenOnlyThisMachinesOwnPagesAreServed(t *testing.T) {
	f := start(t, "", 1, succeed)
	for _, path := range []string{anyBox, "/v1/views", "/metrics"} {
		for _, host := range []string{"localhost:9480", "LOCALHOST", "127.0.0.1:1", "[::1]:9480"} {
			assert.Equal(t, http.StatusOK, f.get(path, "Host", host, "Sec-Fetch-Site", "same-origin").status, host)
		}
		for _, host := range []string{"rebound.example", "localhost.example:9480", "127.0.0.1.example"} {
			assert.Equal(t, http.StatusForbidden, f.get(path, "Host", host).status, host)
		}
		for _, site := range []string{"cross-site", "same-site"} {
			assert.Equal(t, http.StatusForbidden, f.get(path, "Sec-Fetch-Site", site).status)
		}
		assert.Empty(t, f.get(path, "Origin", "https://elsewhere.example").header.Get("Access-Control-Allow-Origin"))
	}
	assert.Contains(t, f.get("/").header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
}

func TestTokenAndTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // of a certificate, and a client that trusts it
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "server.pem")
	require.NoError(t, os.WriteFile(file, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), 0o600))
	const token = "a-token-that-is-long-enough"
	f := start(t, fmt.Sprintf("http: {token: %s, tls: {cert: %q, key: %[2]q}}", token, file), 1, succeed)
	f.client = donor.Client()
	require.True(t, strings.HasPrefix(f.URL, "https://"))

	for _, path := range []string{anyBox, "/v1/views", "/metrics"} {
		for _, wrong := range []string{"", "Bearer", "Bearer wrong", "Basic " + token, token} {
			assert.Equal(t, http.StatusUnauthorized, f.get(path, "Authorization", wrong).status, wrong)
		}
		assert.Equal(t, http.StatusOK, f.get(path, "Authorization", "bearer "+token).status)
	}
	assert.Equal(t, http.StatusOK, f.get("/healthz").status)
	assert.Equal(t, http.StatusOK, f.get("/").status)
	assert.Equal(t, "not ready\n", f.get("/readyz").body)
	assert.Contains(t, f.get("/readyz", "Authorization", "Bearer "+token).body, "10.0.0.1")
}

func TestAFailureMidwayIsNeverASilentPart(t *testing.T) {
	broken := func(context.Context) error { return errors.New("the node has gone") }
	assert.Equal(t, http.StatusServiceUnavailable, start(t, "", 3, broken).get(anyBox).status)

	f := start(t, "", 2000, broken)
	page := f.get(anyBox).body
	require.True(t, gjson.Valid(page))
	assert.Equal(t, `[2000,true,"read cells: the node has gone"]`, gjson.Get(page, "[rows.#,partial,error]").Raw)
	assert.NotEmpty(t, gjson.Get(page, "next_cursor").Str)
	for _, format := range []string{"csv", "jsonl", "geojson"} {
		assert.ErrorIs(t, f.get(anyBox+"&format="+format).err, io.ErrUnexpectedEOF)
		assert.Equal(t, http.StatusServiceUnavailable, f.get(anyBox+"&limit=5000&format="+format).status)
	}
}

func TestAHeldPageIsBoundedInBytes(t *testing.T) {
	const rows = 12_000
	f := start(t, "", rows, succeed)
	path := anyBox + "&format=jsonl&limit=1000000"
	first := f.get(path)
	assert.InDelta(t, maxHeldBytes, len(first.body), 300)
	rest := f.get(path + "&cursor=" + first.header.Get("Geotail-Next-Cursor"))
	assert.Empty(t, rest.header.Get("Geotail-Next-Cursor"))
	assert.Equal(t, f.get(anyBox+"&format=jsonl").body, first.body+rest.body)
}

func TestScansAreLimitedAndLeaveRoomForLookups(t *testing.T) {
	entered, release := make(chan struct{}, 3), make(chan struct{})
	f := start(t, "", 0, func(context.Context) error {
		entered <- struct{}{}
		<-release
		return nil
	})
	var scans sync.WaitGroup
	for range 2 {
		scans.Go(func() { assert.Equal(t, http.StatusOK, f.get(anyBox).status) })
		<-entered
	}
	refused := f.get(anyBox)
	assert.Equal(t, http.StatusTooManyRequests, refused.status)
	assert.NotEmpty(t, refused.header.Get("Retry-After"))
	assert.Equal(t, http.StatusOK, f.get("/v1/views").status)
	close(release)
	scans.Wait()
	assert.Equal(t, http.StatusOK, f.get(anyBox).status)
}

func TestTheContentPolicyAdmitsOnlyTheTileServer(t *testing.T) {
	for tileURL, want := range map[string]string{
		"": "",
		"https://tiles.example.com/{z}/{x}/{y}.png?key=secret": " https://tiles.example.com",
		"https://{s}.tiles.example.com/{z}/{x}/{y}.png":        " https://*.tiles.example.com",
		"http://10.0.0.5:8080/{z}/{x}/{y}":                     " http://10.0.0.5:8080",
	} {
		assert.Contains(t, contentPolicy(tileURL), "img-src 'self' data:"+want+";")
	}
}
