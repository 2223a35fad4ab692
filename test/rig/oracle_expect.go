package rig

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/geotail/geotail/config"
)

// source is a source table, read whole.
type source struct {
	config.Source
	columns      columns
	entity       []string
	time         string
	lat, lon     string // empty with no position
	key, regular []string
	at           map[string]int
	rows         []sourceRow
}

type sourceRow struct {
	values []string
	time   time.Time
}

func (o Oracle) readSource(ctx context.Context, configured config.Source) (*source, error) {
	s := &source{Source: configured, at: map[string]int{}}
	var err error
	if s.columns, err = o.describe(ctx, s.Table); err != nil {
		return nil, err
	}
	s.entity, s.time = s.columns.find(s.Entity...), s.columns.find(s.Time)[0]
	if s.Position != nil {
		s.lat, s.lon = s.columns.find(s.Position.Lat)[0], s.columns.find(s.Position.Lon)[0]
	}
	s.key, s.regular = s.columns.ofKind("partition_key", "clustering"), s.columns.ofKind("regular")
	names := slices.Concat(s.key, s.regular)
	for i, name := range names {
		s.at[name] = i
	}
	return s, o.scanTable(ctx, s.Table, names, func(values []string) {
		// A partition with only static cells shows as a row with no time.
		if text := values[s.at[s.time]]; text != null {
			s.rows = append(s.rows, sourceRow{slices.Clone(values), eventTime(text)})
		}
	})
}

// pick appends a row's values of the named columns.
func (s *source) pick(dst []string, row sourceRow, names []string) []string {
	for _, name := range names {
		dst = append(dst, row.values[s.at[name]])
	}
	return dst
}

// position reports false if the row has none that is on the globe.
func (s *source) position(row sourceRow) (lat, lon float64, ok bool) {
	lat, latErr := strconv.ParseFloat(row.values[s.at[s.lat]], s.columns[s.lat].bits())
	lon, lonErr := strconv.ParseFloat(row.values[s.at[s.lon]], s.columns[s.lon].bits())
	return lat, lon, latErr == nil && lonErr == nil && -90 <= lat && lat <= 90 && -180 <= lon && lon <= 180
}

// copied returns the regular columns that a view has: the needed ones, and those listed or else all.
func (s *source) copied(spec viewSpec, needed ...string) []string {
	listed := s.columns.find(spec.Columns...)
	return slices.DeleteFunc(slices.Clone(s.regular), func(name string) bool {
		return spec.Columns != nil && !slices.Contains(listed, name) && !slices.Contains(needed, name)
	})
}

func (o Oracle) expect(ctx context.Context, s *source, spec viewSpec) (*expectation, error) {
	if spec.Kind == "latest" {
		return o.expectLatest(ctx, s, spec)
	}
	key, placed := s.key, s.lat != "" && spec.Kind != "history"
	names := slices.Concat(key, s.copied(spec, s.lat, s.lon))
	if spec.Kind == "history" {
		// It may leave out the source's own bucket, or use that name for its own.
		key = slices.DeleteFunc(slices.Clone(key), func(name string) bool { return s.Bucket != nil && name == s.columns.find(s.Bucket.Column)[0] })
		names = slices.Concat(key, s.copied(spec))
	}
	want := &expectation{fields: names, keyed: len(key), rows: make(map[string][]string, len(s.rows))}
	if spec.Kind == "geohash" {
		want.fields = append(slices.Clone(names), "geohash_prefix")
	}
	now := time.Now()
	var values []string
	for _, row := range s.rows {
		lat, lon, onGlobe := s.position(row)
		if !spec.kept(row.time, now) || placed && !onGlobe {
			continue
		}
		if values = s.pick(values[:0], row, names); spec.Kind == "geohash" {
			values = append(values, strconv.Quote(geohash(lat, lon, cmp.Or(spec.Precision, 5))))
		}
		want.add(values)
	}
	return want, nil
}

func (o Oracle) expectLatest(ctx context.Context, s *source, spec viewSpec) (*expectation, error) {
	group := s.columns.find(spec.Group)[0]
	_, inSource := s.columns[group]
	registered := map[string]string{}
	if !inSource {
		lookup, err := o.describe(ctx, *s.Lookup)
		if err != nil {
			return nil, err
		}
		group = lookup.find(spec.Group)[0]
		err = o.scanTable(ctx, *s.Lookup, append([]string{group}, s.entity...), func(values []string) {
			registered[fmt.Sprint(values[1:])] = values[0]
		})
		if err != nil {
			return nil, err
		}
	}

	newest, now := map[string][]sourceRow{}, time.Now()
	for _, row := range s.rows {
		if !spec.kept(row.time, now) {
			continue
		}
		switch entity := fmt.Sprint(s.pick(nil, row, s.entity)); {
		case newest[entity] == nil || row.time.After(newest[entity][0].time):
			newest[entity] = []sourceRow{row}
		case row.time.Equal(newest[entity][0].time):
			newest[entity] = append(newest[entity], row)
		}
	}

	names := slices.Concat(s.entity, []string{s.time}, s.copied(spec))
	want := &expectation{fields: append([]string{group}, names...), keyed: 1 + len(s.entity), rows: map[string][]string{}}
	if spec.TimeAs != "" {
		want.fields[want.keyed] = spec.TimeAs.Name()
	}
	for entity, rows := range newest {
		for _, row := range rows {
			place := registered[entity]
			if inSource {
				place = row.values[s.at[group]]
			}
			if place != "" && place != null && place != `""` {
				want.add(s.pick([]string{place}, row, names))
			}
		}
	}
	return want, nil
}

// geohash halves the longitude and the latitude in turn, five times for each letter.
func geohash(lat, lon float64, letters int) string {
	point, low, high := [2]float64{lon, lat}, [2]float64{-180, -90}, [2]float64{180, 90}
	var hash strings.Builder
	for bit, letter := 0, 0; hash.Len() < letters; bit++ {
		axis := bit % 2
		letter *= 2
		if middle := (low[axis] + high[axis]) / 2; point[axis] >= middle {
			low[axis] = middle
			letter++
		} else {
			high[axis] = middle
		}
		if bit%5 == 4 {
			hash.WriteByte("0123456789bcdefghjkmnpqrstuvwxyz"[letter])
			letter = 0
		}
	}
	return hash.String()
}
