package config

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	bareName   = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	quotedName = regexp.MustCompile(`^"([^"]|"")+"$`)
	// Keyspaces and tables are limited to word characters even when quoted.
	tableName = regexp.MustCompile(`^(?:(\w+|"\w+")\.)?(\w+|"\w+")$`)
)

// Identifier is a column's name as typed, with any double quotes that YAML left in it.
type Identifier string

// Name returns the name by CQL's rule: in lower case, unless it is in double quotes.
func (id Identifier) Name() string {
	if id.quoted() {
		return id.Exact()
	}
	return strings.ToLower(string(id))
}

// Exact returns the name in the case it was typed in. YAML turns "lastSeen" into lastSeen before we
// see it, so look an existing column up by Exact first and by Name second.
func (id Identifier) Exact() string {
	if id.quoted() {
		return strings.ReplaceAll(string(id[1:len(id)-1]), `""`, `"`)
	}
	return string(id)
}

func (id Identifier) quoted() bool { return quotedName.MatchString(string(id)) }

// UnmarshalText refuses stray quotes, and lists written without brackets.
func (id *Identifier) UnmarshalText(text []byte) error {
	typed := Identifier(text)
	switch {
	case typed.quoted():
	case strings.Contains(string(typed), `"`):
		return fmt.Errorf(`%q has a stray quote: write a case-sensitive name as '"Name"'`, typed)
	case strings.Contains(string(typed), ","):
		return fmt.Errorf("%q is not one name: write a list in brackets, as [a, b]", typed)
	}
	*id = typed
	return nil
}

// TableName is a table's keyspace and name as Cassandra stores them.
type TableName struct {
	Keyspace string
	Name     string
}

// ParseTableName reads KEYSPACE.TABLE, or TABLE alone, folding each part that is not in double quotes.
func ParseTableName(text string) (TableName, error) {
	parts := tableName.FindStringSubmatch(text)
	if parts == nil {
		return TableName{}, fmt.Errorf("%q is not a table name: expected KEYSPACE.TABLE, of letters, digits and underscores", text)
	}
	return TableName{Keyspace: Identifier(parts[1]).Name(), Name: Identifier(parts[2]).Name()}, nil
}

// UnmarshalText is ParseTableName.
func (t *TableName) UnmarshalText(text []byte) (err error) {
	*t, err = ParseTableName(string(text))
	return err
}

// String spells the name for messages, so that ParseTableName reads it back. It does not quote CQL's reserved words.
func (t TableName) String() string {
	if t.Keyspace == "" {
		return spell(t.Name)
	}
	return spell(t.Keyspace) + "." + spell(t.Name)
}

func spell(name string) string {
	if bareName.MatchString(name) {
		return name
	}
	return `"` + name + `"`
}
