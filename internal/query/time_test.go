package query

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/sinks"
)

var testNow = time.Date(2027, 1, 2, 14, 0, 0, 0, time.FixedZone("", 3600))

func TestParseTime(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2027-01-02T13:00:00Z": {
			"2027-01-02T13:00:00Z", "2027-01-02t13:00:00z", "2027-01-02 13:00", " 2027-01-02 13:00:00.000Z ", "2027/1/2 13:00", "2027-01-02T13",
			"2027-01-02T14:00:00+01:00", "2027-01-02T14:00:00 01:00", "2027-01-02 08:00-0500", "2027-01-02 13:00 UTC",
			"1798894800", "1798894800000", "now", "NOW", "-0s",
		},
		"2027-01-02T13:00:00.25Z": {"1798894800.25", "1798894800250", "2027-01-02T13:00:00.250Z", "+250ms"},
		"2027-01-02T00:00:00Z":    {"2027-01-02", "-13h"},
		"2027-01-02T12:45:00Z":    {"-15m", "now-15m", "now - 15 m", "-0.25h"},
		"2026-12-25T11:30:00Z":    {"-1w1d1h30m"},
		"1970-01-01T00:00:00Z":    {"0"},
	} {
		for _, text := range spellings {
			got, err := ParseTime(text, testNow)
			require.NoError(t, err, text)
			assert.Equal(t, want, got.Format(time.RFC3339Nano), text)
		}
	}
}

func TestParseTimeNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		"02/01/2027":           "write it like",
		"2027-02-30":           "write it like",
		"2027-01-02 13:00 CET": "write it like",
		"15m":                  "-15m",
		"":                     "write it like",
		"-15":                  "needs a unit",
		"-1y":                  "not a duration",
		"now-1M":               "minutes or months",
		"-99999w":              "too long",
		"20270102":             "could be a date",
		"2027":                 "could be a date",
		"1798894800000000":     "microseconds",
	} {
		_, err := ParseTime(text, testNow)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestParseWindow(t *testing.T) {
	window, err := ParseWindow("", " ", testNow)
	require.NoError(t, err)
	assert.Equal(t, sinks.Always, window)

	window, err = ParseWindow("-1s", "", testNow)
	require.NoError(t, err)
	assert.Equal(t, sinks.Span{From: testNow.UnixMilli() - 1000, To: math.MaxInt64}, window)

	_, err = ParseWindow("now", "-1h", testNow)
	assert.ErrorContains(t, err, "give the earlier time first")
	_, err = ParseWindow("2027-01-31", "2027-01-31", testNow)
	assert.ErrorContains(t, err, "end at 2027-02-01")
	_, err = ParseWindow("now", "soon", testNow)
	assert.ErrorContains(t, err, `to: "soon"`)
}
