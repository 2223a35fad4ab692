package decode

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
)

// listSegments expands directories, leaves out the index files that a shell's cdc_raw/* brings along,
// and puts the rest in log order, which is not the order of their names when versions are mixed.
func listSegments(paths []string) ([]string, error) {
	var segments []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		if !info.IsDir() {
			if !strings.HasSuffix(path, "_cdc.idx") {
				segments = append(segments, path)
			}
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if _, _, ok := commitlog.ParseFileName(entry.Name()); ok {
				segments = append(segments, filepath.Join(path, entry.Name()))
			}
		}
	}
	if len(segments) == 0 {
		return nil, errors.New("found no segment: name CommitLog-VERSION-ID.log files, or a directory that holds them")
	}
	id := func(path string) int64 {
		_, segment, _ := commitlog.ParseFileName(filepath.Base(path))
		return segment
	}
	slices.SortStableFunc(segments, func(a, b string) int { return cmp.Compare(id(a), id(b)) })
	return segments, nil
}

// systemKeyspaces are left out unless asked for: they are noise, and hold password hashes.
var systemKeyspaces = []string{"system", "system_auth", "system_distributed", "system_schema", "system_traces"}

func tableFilter(catalog *schema.Catalog, patterns []string) (func(*schema.Table) bool, error) {
	if len(patterns) == 0 {
		return func(t *schema.Table) bool { return !slices.Contains(systemKeyspaces, t.Keyspace) }, nil
	}
	wanted := map[*schema.Table]bool{}
	for _, pattern := range patterns {
		name := strings.ReplaceAll(strings.TrimSpace(pattern), `"`, "")
		matches := matchTables(catalog, func(candidate string) bool { return candidate == name })
		if len(matches) == 0 {
			matches = matchTables(catalog, func(candidate string) bool { return strings.EqualFold(candidate, name) })
		}
		if len(matches) == 0 {
			return nil, fmt.Errorf("the catalog has no table %q: write KEYSPACE.TABLE, or KEYSPACE.* for a whole keyspace", pattern)
		}
		for _, t := range matches {
			wanted[t] = true
		}
	}
	return func(t *schema.Table) bool { return wanted[t] }, nil
}

func matchTables(catalog *schema.Catalog, matches func(string) bool) []*schema.Table {
	return slices.DeleteFunc(catalog.Tables(), func(t *schema.Table) bool {
		return !matches(t.String()) && !matches(t.Keyspace+".*")
	})
}

// ReadCatalog reads a file that `geotail schema export` printed, also if a shell saved it with a byte order mark.
func ReadCatalog(path string) (*schema.Catalog, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	catalog := new(schema.Catalog)
	if err := json.NewDecoder(transform.NewReader(file, unicode.BOMOverride(transform.Nop))).Decode(catalog); err != nil {
		return nil, fmt.Errorf("%s is not a catalog from `geotail schema export`: %w", path, err)
	}
	return catalog, nil
}
