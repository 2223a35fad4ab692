// Package suggest writes the sources block of a config from a table's schema and a sample of its rows.
package suggest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/registry"
)

var (
	latName = regexp.MustCompile(`(?i)(^|_)lat(itude)?($|_)`)
	lonName = regexp.MustCompile(`(?i)(^|_)(lon|lng|long|longitude)($|_)`)
	// groupName fits a column that many entities share, and that seldom changes.
	groupName = regexp.MustCompile(`(?i)(^|_)(depot|feeder|fleet|group|region|site|zone|tenant|customer|owner|type|kind|category)(_id|_name)?$`)
	idName    = regexp.MustCompile(`(?i)_id$`)
	plainName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	notWord   = regexp.MustCompile(`[^a-z0-9]+`)
)

// Sources returns the YAML for one table. search says whether there is an Elasticsearch to write to.
func Sources(ctx context.Context, session *cql.Session, catalog *schema.Catalog, name config.TableName, search bool) (string, error) {
	table := catalog.Table(name.Keyspace, name.Name)
	if table == nil {
		_, err := sinks.ResolveSource(config.Source{Table: name}, catalog) // it names the nearest table
		return "", err
	}
	if len(table.Clustering) == 0 || !slices.Contains([]schema.Kind{schema.Timestamp, schema.TimeUUID}, table.Clustering[0].Type.Kind) {
		return "", fmt.Errorf("%s is not a time series: its first clustering column must be a timestamp or a timeuuid", table)
	}
	bucket, err := findBucket(ctx, session, table)
	if err != nil {
		return "", err
	}
	d := draft{source: &sinks.Source{Table: table}}
	var entity []string
	for _, column := range table.PartitionKey {
		if column != bucket.column {
			d.source.Entity, entity = append(d.source.Entity, column.Index), append(entity, spell(column.Name))
		}
	}
	d.linef("sources:\n  - table: %s", quoteIfNeeded(name.String()))
	d.linef("    entity: [%s]\n    time: %s", strings.Join(entity, ", "), spell(table.Clustering[0].Name))
	lat, lon := coordinate(table, latName), coordinate(table, lonName)
	located := lat != nil && lon != nil && lat != lon
	if located {
		d.linef("    position: {lat: %s, lon: %s}", spell(lat.Name), spell(lon.Name))
	}
	d.text.WriteString(bucket.yaml())
	group := d.findGroup(catalog)

	d.linef("    views:")
	if group != nil {
		d.linef("      # The newest row of each entity, with one partition for each group.")
		d.linef("      - {kind: latest, name: %s, group: %s}", d.viewName("latest_by_"+strings.TrimSuffix(group.Name, "_id")), spell(group.Name))
	}
	if located {
		d.linef("      # Rows by place and time, for `geotail query box`.\n      - {kind: geohash, name: %s}", d.viewName("by_geohash"))
	}
	if search {
		d.linef("      - {kind: elasticsearch, name: %s}", word(table.Keyspace+"_"+table.Name, 100))
	}
	if bucket.column == nil || group == nil && !located && !search {
		d.linef("      # A copy whose partitions stay small.\n      - {kind: history, name: %s, bucket: auto}", d.viewName("history"))
	}
	if group == nil {
		d.linef("      # For the newest row of each entity, name a column of this table, or of a lookup table, to group by:")
		d.linef("      # - {kind: latest, name: %s, group: COLUMN}", d.viewName("latest"))
	}
	return d.text.String(), nil
}

type draft struct {
	source *sinks.Source
	text   strings.Builder
}

func (d *draft) linef(format string, args ...any) { fmt.Fprintf(&d.text, format+"\n", args...) }

// viewName leaves room, within Cassandra's 48 characters, for the suffixes of a view's side tables.
func (d *draft) viewName(suffix string) string {
	return word(d.source.Table.Name, 18) + "_" + word(suffix, 19)
}

// findGroup prefers the source's own column. Failing that it adds a lookup table, if one is keyed by the entity.
func (d *draft) findGroup(catalog *schema.Catalog) *schema.Column {
	if group := groupColumn(d.source.Table, groupName); group != nil {
		return group
	}
	for _, pattern := range []*regexp.Regexp{groupName, idName} {
		for _, table := range catalog.Tables() {
			if table.Keyspace != d.source.Table.Keyspace || table.Dropped {
				continue
			}
			d.source.Config.Lookup = &config.TableName{Keyspace: table.Keyspace, Name: table.Name}
			group := groupColumn(table, pattern)
			if _, err := registry.Table(d.source, catalog); err == nil && group != nil && d.source.Table.Column(group.Name) == nil {
				d.linef("    lookup: %s", quoteIfNeeded(d.source.Config.Lookup.String()))
				return group
			}
		}
	}
	return nil
}

func groupColumn(table *schema.Table, pattern *regexp.Regexp) *schema.Column {
	return firstRegular(table, pattern, schema.Text, schema.ASCII, schema.UUID, schema.Int, schema.BigInt)
}

func coordinate(table *schema.Table, pattern *regexp.Regexp) *schema.Column {
	return firstRegular(table, pattern, schema.Double, schema.Float, schema.Decimal)
}

// firstRegular returns the matching column with the shortest name: lat rather than lat_error.
func firstRegular(table *schema.Table, pattern *regexp.Regexp, kinds ...schema.Kind) (best *schema.Column) {
	for _, column := range table.Columns {
		if column.Role == schema.Regular && slices.Contains(kinds, column.Type.Kind) && pattern.MatchString(column.Name) &&
			(best == nil || len(column.Name) < len(best.Name)) {
			best = column
		}
	}
	return best
}

// word makes part of a new name from an existing one.
func word(name string, most int) string {
	text := strings.Trim(notWord.ReplaceAllString(strings.ToLower(name), "_"), "_")
	if !plainName.MatchString(text) {
		text = "t" + text
	}
	return strings.TrimRight(text[:min(len(text), most)], "_")
}

// spell writes a column's name so that YAML and CQL's folding both leave it alone.
func spell(column string) string {
	if plainName.MatchString(column) && column != "null" {
		return column
	}
	return quoteIfNeeded(`"` + strings.ReplaceAll(column, `"`, `""`) + `"`)
}

func quoteIfNeeded(text string) string {
	if !strings.Contains(text, `"`) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
