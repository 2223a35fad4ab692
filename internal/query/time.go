package query

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

const timeForms = "write it like 2027-01-02T13:00:00Z, 2027-01-02 13:00 or 2027-01-02 (UTC unless it names an offset), " +
	"as seconds or milliseconds since 1970, or like -15m or now"

// An epoch number below firstMillis is in seconds: as milliseconds it would be
// before March 1973, and as seconds anything above is past the year 5000.
const (
	firstMillis = 1e11
	firstMicros = 1e14
)

var (
	timestampType = schema.MustParseType("timestamp")

	epochPattern    = regexp.MustCompile(`^\d+(\.\d+)?$`)
	relativePattern = regexp.MustCompile(`(?i)^(?:now ?)?([+-]) ?([\d.]+ ?[a-z][a-z\d. ]*)$`)
	// Digits that spell a year, a month or a day were hardly meant as a moment in 1970.
	compactDatePattern = regexp.MustCompile(`^(19|20)\d\d(\d\d){0,2}$`)
	// A query string turns the + of an offset into a space.
	lostPlusPattern = regexp.MustCompile(`(?i)(T[\d:.]+) (\d\d:\d\d)$`)
)

// ParseTime reads a time as people type it. One that names no offset is in UTC,
// wherever the program runs, and a date is its first moment.
func ParseTime(text string, now time.Time) (time.Time, error) {
	typed := strings.TrimSpace(text)
	if strings.EqualFold(typed, "now") {
		return now.UTC(), nil
	}
	if epochPattern.MatchString(typed) {
		return parseEpoch(typed)
	}
	if match := relativePattern.FindStringSubmatch(typed); match != nil {
		length, err := config.ParseDuration(match[2])
		if err != nil {
			return time.Time{}, err
		}
		if match[1] == "-" {
			length = -length
		}
		return now.Add(length).UTC(), nil
	}
	// The schema would take a signed number for milliseconds, where a unit is more likely missing.
	if _, err := strconv.ParseInt(typed, 10, 64); err == nil {
		return time.Time{}, fmt.Errorf("%s needs a unit, as in %[1]sm or %[1]sh", typed)
	}
	value, err := schema.ParseValue(timestampType, lostPlusPattern.ReplaceAllString(typed, "$1+$2"))
	if err != nil {
		return time.Time{}, fmt.Errorf("%.60q is not a time: %s", text, timeForms)
	}
	return time.UnixMilli(int64(binary.BigEndian.Uint64(value))).UTC(), nil
}

func parseEpoch(digits string) (time.Time, error) {
	number, _ := strconv.ParseFloat(digits, 64) // too many digits give infinity
	switch {
	case compactDatePattern.MatchString(digits):
		return time.Time{}, fmt.Errorf("%s could be a date or seconds since 1970: write a date like 2027-01-02", digits)
	case number >= firstMicros:
		return time.Time{}, fmt.Errorf("%.60s is too large for seconds or milliseconds since 1970: is it in microseconds?", digits)
	case number < firstMillis:
		number *= 1000
	}
	return time.UnixMilli(int64(math.Round(number))).UTC(), nil
}

// ParseWindow reads the two ends of a stretch of time, which are both included. An empty end is open.
func ParseWindow(from, to string, now time.Time) (sinks.Span, error) {
	window := sinks.Always
	var fromErr, toErr error
	window.From, fromErr = parseEnd("from", from, window.From, now)
	window.To, toErr = parseEnd("to", to, window.To, now)
	switch err := cmp.Or(fromErr, toErr); {
	case err != nil:
		return sinks.Span{}, err
	case window.From > window.To:
		return sinks.Span{}, fmt.Errorf("from (%s) is after to (%s): give the earlier time first", formatMillis(window.From), formatMillis(window.To))
	case window.From == window.To && isDate(from) && isDate(to):
		next := time.UnixMilli(window.To).UTC().AddDate(0, 0, 1).Format(time.DateOnly)
		return sinks.Span{}, fmt.Errorf("from and to are the same midnight, since a date is its first moment: for the whole day, end at %s", next)
	}
	return window, nil
}

func parseEnd(name, text string, open int64, now time.Time) (int64, error) {
	if strings.TrimSpace(text) == "" {
		return open, nil
	}
	at, err := ParseTime(text, now)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	return at.UnixMilli(), nil
}

func isDate(text string) bool {
	_, err := time.Parse(time.DateOnly, strings.TrimSpace(text))
	return err == nil
}

func formatMillis(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339Nano) }
