package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/geotail/geotail/config"
)

// Format is a way to write rows.
type Format string

// The formats.
const (
	Table     Format = "table"
	JSONLines Format = "jsonl"
	CSV       Format = "csv"
	GeoJSON   Format = "geojson"
	// JSON is one object, with the rows and the Summary.
	JSON Format = "json"
)

var formatNames = []string{string(Table), string(JSONLines), string(CSV), string(GeoJSON), string(JSON)}

func parseFormat(text string) (Format, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if name != "" && !slices.Contains(formatNames, name) {
		return "", fmt.Errorf("format: there is no %.60q: %s", text, config.DidYouMean(name, formatNames))
	}
	return Format(name), nil
}
