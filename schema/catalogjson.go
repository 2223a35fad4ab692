package schema

import (
	"encoding/json"
	"fmt"
	"slices"
)

const catalogVersion = 1

type catalogJSON struct {
	Version int         `json:"version"`
	Tables  []tableJSON `json:"tables"`
}

type tableJSON struct {
	Keyspace       string       `json:"keyspace"`
	Name           string       `json:"name"`
	ID             TableID      `json:"id"`
	CDC            bool         `json:"cdc,omitempty"`
	DefaultTTL     int32        `json:"default_ttl,omitempty"`
	Dropped        bool         `json:"dropped,omitempty"`
	DefinedAt      int64        `json:"defined_at,omitempty"`
	IDReusedAt     int64        `json:"id_reused_at,omitempty"`
	Columns        []columnJSON `json:"columns"`
	DroppedColumns []columnJSON `json:"dropped_columns,omitempty"`
	// Each table carries its own types: those of a dropped table may since have been defined anew.
	Types []UserType `json:"types,omitempty"`
}

type columnJSON struct {
	Name       string `json:"name"`
	Type       string `json:"type"`
	Kind       string `json:"kind"`
	Descending bool   `json:"descending,omitempty"`
	DroppedAt  int64  `json:"dropped_at,omitempty"`
}

// MarshalJSON writes the catalog in a versioned format. Equal catalogs give equal bytes.
func (c *Catalog) MarshalJSON() ([]byte, error) {
	doc := catalogJSON{Version: catalogVersion, Tables: []tableJSON{}}
	for _, t := range c.tables {
		j := tableJSON{
			Keyspace: t.Keyspace, Name: t.Name, ID: t.ID, CDC: t.CDC, DefaultTTL: t.DefaultTTL,
			Dropped: t.Dropped, DefinedAt: t.DefinedAt, IDReusedAt: t.IDReusedAt,
		}
		for _, c := range t.Columns {
			j.Columns = append(j.Columns, columnJSON{Name: c.Name, Type: c.Type.String(), Kind: c.Role.String(), Descending: c.Descending})
			j.Types = c.Type.AppendUserTypes(j.Types)
		}
		for _, d := range t.DroppedColumns {
			j.DroppedColumns = append(j.DroppedColumns, columnJSON{Name: d.Name, Type: d.Type.String(), Kind: d.Role.String(), DroppedAt: d.DroppedAt})
			j.Types = d.Type.AppendUserTypes(j.Types)
		}
		doc.Tables = append(doc.Tables, j)
	}
	return json.Marshal(doc)
}

// AppendUserTypes appends the definitions that t needs and defs lacks, each after those it refers to.
func (t *Type) AppendUserTypes(defs []UserType) []UserType {
	if t.Kind == UDT && slices.ContainsFunc(defs, func(d UserType) bool { return d.Name == t.Name }) {
		return defs
	}
	def := UserType{Name: t.Name, FieldNames: t.Fields}
	for _, elem := range t.Elems {
		defs = elem.AppendUserTypes(defs)
		def.FieldTypes = append(def.FieldTypes, elem.String())
	}
	if t.Kind == UDT {
		defs = append(defs, def)
	}
	return defs
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (c *Catalog) UnmarshalJSON(data []byte) error {
	var doc catalogJSON
	err := json.Unmarshal(data, &doc)
	if doc.Version != catalogVersion && (err == nil || doc.Version != 0) {
		return fmt.Errorf("the catalog has format version %d, and this program reads version %d", doc.Version, catalogVersion)
	}
	if err != nil {
		return err
	}
	tables := make([]*Table, len(doc.Tables))
	for i, j := range doc.Tables {
		if tables[i], err = j.table(); err != nil {
			return err
		}
	}
	*c = *NewCatalog(tables...)
	return nil
}

func (j tableJSON) table() (*Table, error) {
	var columns []Column
	var dropped []DroppedColumn
	for i, c := range slices.Concat(j.Columns, j.DroppedColumns) {
		var role Role
		typ, err := ParseType(c.Type, j.Types...)
		if err == nil {
			role, err = ParseRole(c.Kind)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("table %s.%s, column %s: %w", j.Keyspace, j.Name, Quote(c.Name), err)
		case i < len(j.Columns):
			columns = append(columns, Column{Name: c.Name, Type: typ, Role: role, Descending: c.Descending})
		default:
			dropped = append(dropped, DroppedColumn{c.Name, typ, role, c.DroppedAt})
		}
	}
	t, err := NewTable(j.ID, j.Keyspace, j.Name, columns)
	if err != nil {
		return nil, err
	}
	t.CDC, t.DefaultTTL, t.Dropped, t.DroppedColumns = j.CDC, j.DefaultTTL, j.Dropped, dropped
	t.DefinedAt, t.IDReusedAt = j.DefinedAt, j.IDReusedAt
	return t, nil
}
