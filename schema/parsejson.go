package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// ParseJSON is the inverse of AppendJSON. Like INSERT JSON, it also takes any scalar as a string,
// "NaN" and "Infinity" included. Sets and maps come out in Cassandra's order.
func ParseJSON(t *Type, text []byte) ([]byte, error) {
	text = bytes.TrimSpace(text)
	switch {
	case string(text) == "null":
		return nil, nil
	case string(text) == `""` && t.Kind == Duration: // how a duration of zero is spelled
		return parseDuration("0s")
	case string(text) == `""`:
		return []byte{}, nil
	case t.Scalar():
		return parseJSONScalar(t, text)
	}
	parse := parseJSONArray
	switch t.Kind {
	case Map:
		parse = parseJSONMap
	case UDT:
		parse = parseJSONFields
	}
	items, err := parse(t, text)
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		if item == nil && t.Kind != Tuple && t.Kind != UDT || len(item) == 0 && t.Width() > 0 {
			return nil, fmt.Errorf("an element of a %s is missing", t)
		}
	}
	return Join(t, items), nil
}

func parseJSONScalar(t *Type, text []byte) ([]byte, error) {
	var unquoted string
	if t.Kind != Text && t.Kind != ASCII && !bytes.HasPrefix(text, []byte(`"`)) {
		unquoted = string(text)
	} else if err := unmarshalAs(t, text, &unquoted); err != nil {
		return nil, err
	}
	return ParseValue(t, unquoted)
}

func unmarshalAs[T any](t *Type, text []byte, into *T) error {
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%.100q is not a %s in JSON: %w", text, t, err)
	}
	return nil
}

func parseJSONArray(t *Type, text []byte) (items [][]byte, err error) {
	var elems []json.RawMessage
	if err := unmarshalAs(t, text, &elems); err != nil {
		return nil, err
	}
	if t.Kind == Vector && len(elems) != t.Dimension || t.Kind == Tuple && len(elems) > len(t.Elems) {
		return nil, fmt.Errorf("a %s cannot have %d elements", t, len(elems))
	}
	items = make([][]byte, len(elems))
	for i, elem := range elems {
		if items[i], err = ParseJSON(t.elem(i), elem); err != nil {
			return nil, err
		}
	}
	if t.Kind == Set {
		slices.SortFunc(items, func(a, b []byte) int { return Compare(t.Elems[0], a, b) })
		items = slices.CompactFunc(items, func(a, b []byte) bool { return Compare(t.Elems[0], a, b) == 0 })
	}
	return items, nil
}

func parseJSONMap(t *Type, text []byte) ([][]byte, error) {
	var object map[string]json.RawMessage
	if err := unmarshalAs(t, text, &object); err != nil {
		return nil, err
	}
	var pairs [][][]byte
	for _, name := range slices.Sorted(maps.Keys(object)) {
		key, err := []byte{}, error(nil)
		if name != "" {
			key, err = ParseValue(t.Elems[0], name)
		}
		if err != nil {
			return nil, err
		}
		value, err := ParseJSON(t.Elems[1], object[name])
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, [][]byte{key, value})
	}
	order := func(a, b [][]byte) int { return Compare(t.Elems[0], a[0], b[0]) }
	slices.SortStableFunc(pairs, order)
	return slices.Concat(slices.CompactFunc(pairs, func(a, b [][]byte) bool { return order(a, b) == 0 })...), nil
}

func parseJSONFields(t *Type, text []byte) (items [][]byte, err error) {
	var object map[string]json.RawMessage
	if err := unmarshalAs(t, text, &object); err != nil {
		return nil, err
	}
	items = make([][]byte, len(t.Fields))
	for name, value := range object {
		i := slices.IndexFunc(t.Fields, func(field string) bool { return field == name || jsonFieldName(field) == name })
		if i < 0 {
			return nil, fmt.Errorf("type %s has no field %q", t, name)
		}
		if items[i], err = ParseJSON(t.Elems[i], value); err != nil {
			return nil, err
		}
	}
	return items, nil
}
