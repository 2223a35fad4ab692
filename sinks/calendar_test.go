package sinks

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/schema"
)

func TestCalendarValues(t *testing.T) {
	at := time.Date(2026, 6, 8, 23, 30, 0, 0, time.UTC).UnixMilli()
	for want, bucket := range map[string]config.Bucket{
		`"2026-06"`:                  {Unit: "month"},
		`"2026-06-08T23"`:            {Unit: "hour"},
		`"2026/06"`:                  {Unit: "month", Format: "%Y/%m"},
		`"2026-06-09"`:               {Unit: "day", Timezone: "Europe/London"},
		`202606`:                     {Unit: "month", Type: "int"},
		`20612`:                      {Unit: "day", Type: "int"},
		`494711`:                     {Unit: "hour", Type: "bigint"},
		`2026060823`:                 {Unit: "hour", Type: "int", Format: "yyyyMMddHH"},
		`"2026-06-01"`:               {Unit: "month", Type: "date"},
		`"2026-06-08 18:30:00.000Z"`: {Unit: "day", Type: "timestamp", Timezone: "Asia/Kolkata"},
	} {
		calendar, err := NewCalendar(bucket, nil)
		require.NoError(t, err)
		have, err := schema.AppendJSON(nil, calendar.Type, calendar.Value(at))
		require.NoError(t, err)
		assert.Equal(t, want, string(have))
	}
}

// These zones change their clocks at midnight, or by half an hour.
func TestCalendarSpansTileTime(t *testing.T) {
	for _, zone := range []string{"UTC", "Europe/London", "America/Havana", "America/Santiago", "Asia/Beirut", "Australia/Lord_Howe", "Asia/Kathmandu"} {
		for _, unit := range []string{"hour", "day", "month"} {
			calendar, err := NewCalendar(config.Bucket{Unit: unit, Timezone: zone}, nil)
			require.NoError(t, err)
			from := calendar.Span(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()).From
			for end := from + 400*24*time.Hour.Milliseconds(); from < end; {
				span := calendar.Span(from)
				if span.From != from || span.To < from || calendar.Span(span.To) != span || !bytes.Equal(calendar.Value(from), calendar.Value(span.To)) {
					t.Fatalf("%s in %s at %s: %v", unit, zone, time.UnixMilli(from).UTC(), span)
				}
				from = span.To + 1
			}
		}
	}
}

func TestCalendarRefusals(t *testing.T) {
	for message, bucket := range map[string]config.Bucket{
		"does not fit unit day":   {Unit: "day", Format: "yyyy-MM"},
		"does not give a number":  {Unit: "month", Type: "int", Format: "yyyy-MM"},
		"cannot tell hours apart": {Unit: "hour", Type: "date"},
		"has no format":           {Unit: "day", Type: "timestamp", Format: "yyyyMMdd"},
	} {
		_, err := NewCalendar(bucket, nil)
		assert.ErrorContains(t, err, message)
	}
}
