package ops_test

import (
	"encoding"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/doctor"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/sinks/elastic"
	"github.com/geotail/geotail/sinks/geohash"
	"github.com/geotail/geotail/sinks/history"
	"github.com/geotail/geotail/sinks/latest"
	"github.com/geotail/geotail/test/rig"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// section returns what a page of the manual has under a heading, up to the next.
func section(t *testing.T, page, heading string) string {
	t.Helper()
	_, text, found := strings.Cut(readFile(t, "../../docs/"+page), "# "+heading+"\n")
	require.True(t, found, "%s has no heading %s", page, heading)
	text, _, _ = strings.Cut(text, "\n#")
	return text
}

func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[len(match)-1])
	}
	return found
}

// listed returns the code spans in the first column of a section's table.
func listed(t *testing.T, page, heading string) []string {
	t.Helper()
	return matches("`([^`]+)`", strings.Join(matches(`(?m)^\|([^|]*)\|`, section(t, page, heading)), ""))
}

// keysOf lists a struct's keys with dots. Buckets and lists of blocks have sections of their own.
func keysOf(structure reflect.Type) (keys []string) {
	for field := range structure.Fields() {
		key, inner := field.Tag.Get("yaml"), field.Type
		if key == "" {
			continue
		}
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		var nested []string
		if inner.Kind() == reflect.Struct && key != "bucket" && !reflect.PointerTo(inner).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
			nested = keysOf(inner)
		}
		for _, name := range nested {
			keys = append(keys, key+"."+name)
		}
		if nested == nil {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestConfigurationReferenceHasEveryKey(t *testing.T) {
	settings := slices.DeleteFunc(keysOf(reflect.TypeFor[config.Config]()), func(key string) bool { return key == "sources" })
	for heading, keys := range map[string][]string{
		"Settings":      append(settings, "cassandra.tls"), // it is a switch too
		"Sources":       keysOf(reflect.TypeFor[config.Source]()),
		"Buckets":       keysOf(reflect.TypeFor[config.Bucket]()),
		"Views":         keysOf(reflect.TypeFor[config.View]()),
		"latest":        keysOf(reflect.TypeFor[latest.Options]()),
		"geohash":       keysOf(reflect.TypeFor[geohash.Options]()),
		"history":       keysOf(reflect.TypeFor[history.Options]()),
		"elasticsearch": keysOf(reflect.TypeFor[elastic.Options]()),
	} {
		assert.ElementsMatch(t, keys, listed(t, "configuration.md", heading), heading)
	}
}

func TestManualHasEveryCheck(t *testing.T) {
	assert.Equal(t, doctor.Checks, listed(t, "commands.md", "What doctor checks"))
}

func metricNames() (names []string) {
	for _, metric := range status.Metrics() {
		names = append(names, metric.Name)
	}
	return names
}

func TestManualHasEveryMetric(t *testing.T) {
	assert.ElementsMatch(t, metricNames(), listed(t, "monitoring.md", "Metrics"))
}

func TestManualHasEveryCommand(t *testing.T) {
	binary, err := rig.Binary()
	require.NoError(t, err)
	_, help, _ := strings.Cut(output(t, binary, "--help"), "Available Commands:")
	commands := matches(`(?m)^  ([a-z][a-z-]*) `, help)
	require.Contains(t, commands, "completion")
	documented := []string{"help"}
	for _, usage := range listed(t, "commands.md", "Commands") {
		documented = append(documented, strings.Fields(usage)[0])
	}
	assert.Subset(t, documented, commands)
}
