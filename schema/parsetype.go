package schema

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// MaxTypeDepth is how deeply types may nest.
const MaxTypeDepth = 64

var errTypeTooDeep = fmt.Errorf("types nest more than %d deep", MaxTypeDepth)

var kindsByName = func() map[string]Kind {
	kinds := map[string]Kind{"varchar": Text}
	for kind := ASCII; kind <= Vector; kind++ {
		if kind != Custom && kind != UDT {
			kinds[kind.String()] = kind
		}
	}
	return kinds
}()

// UserType defines a user-defined type, as a row of system_schema.types does.
type UserType struct {
	Name       string   `json:"name"`
	FieldNames []string `json:"field_names"`
	FieldTypes []string `json:"field_types"`
}

// ParseType parses a CQL type such as "map<text, frozen<list<int>>>".
// It may name any of the given user-defined types, which may name each other.
func ParseType(text string, userTypes ...UserType) (*Type, error) {
	p := typeParser{rest: text, userTypes: userTypes, resolved: map[string]*Type{}}
	t, err := p.whole(0)
	if err != nil {
		return nil, fmt.Errorf("CQL type %.100q: %w", text, err)
	}
	return t, nil
}

// MustParseType is ParseType for types written in the program. It panics on an error.
func MustParseType(text string, userTypes ...UserType) *Type {
	t, err := ParseType(text, userTypes...)
	if err != nil {
		panic(err)
	}
	return t
}

type typeParser struct {
	rest      string
	userTypes []UserType
	resolved  map[string]*Type
}

func (p *typeParser) whole(depth int) (*Type, error) {
	t, err := p.parse(depth)
	if err == nil && strings.TrimSpace(p.rest) != "" {
		err = fmt.Errorf("unexpected %.20q", p.rest)
	}
	return t, err
}

func (p *typeParser) parse(depth int) (*Type, error) {
	if depth > MaxTypeDepth {
		return nil, errTypeTooDeep
	}
	if p.take("'") {
		class, err := p.quoted("'")
		return &Type{Kind: Custom, Name: class}, err
	}
	if p.take(`"`) {
		name, err := p.quoted(`"`)
		if err != nil {
			return nil, err
		}
		return p.userType(name, depth)
	}
	word := p.word()
	kind, builtIn := kindsByName[word]
	switch {
	case word == "":
		return nil, errors.New("a type name is missing")
	case word == "frozen" && p.take("<"):
		t, err := p.parse(depth + 1)
		if err != nil {
			return nil, err
		}
		return frozen(t), p.expect(">")
	case builtIn && kind < List:
		return &Type{Kind: kind}, nil
	case builtIn && p.take("<"):
		return p.parameters(kind, depth)
	}
	return p.userType(word, depth)
}

func (p *typeParser) parameters(kind Kind, depth int) (*Type, error) {
	t := &Type{Kind: kind, Frozen: kind == Tuple}
	for {
		elem, err := p.parse(depth + 1)
		if err == nil {
			err = t.addElem(elem)
		}
		if err != nil {
			return nil, err
		}
		if kind == Map && len(t.Elems) == 1 {
			if err := p.expect(","); err != nil {
				return nil, err
			}
		} else if kind != Tuple || !p.take(",") {
			break
		}
	}
	if kind == Vector {
		if err := p.expect(","); err != nil {
			return nil, err
		}
		dimension, err := strconv.Atoi(p.word())
		if err != nil || dimension < 1 || dimension > math.MaxInt32/max(1, t.Elems[0].Width()) {
			return nil, errors.New("a vector needs a positive dimension, and must be under 2 GiB")
		}
		t.Dimension = dimension
	}
	return t, p.expect(">")
}

func (p *typeParser) userType(name string, depth int) (*Type, error) {
	if t, ok := p.resolved[name]; ok {
		return t, nil
	}
	for _, def := range p.userTypes {
		if def.Name != name {
			continue
		}
		if len(def.FieldNames) == 0 || len(def.FieldNames) != len(def.FieldTypes) {
			return nil, fmt.Errorf("type %s needs at least one field, and a type for each", Quote(name))
		}
		t := &Type{Kind: UDT, Name: name, Fields: def.FieldNames}
		for _, text := range def.FieldTypes {
			field := typeParser{rest: text, userTypes: p.userTypes, resolved: p.resolved}
			elem, err := field.whole(depth + 1)
			if err == nil {
				err = t.addElem(elem)
			}
			if err != nil {
				return nil, err
			}
		}
		p.resolved[name] = t
		return t, nil
	}
	return nil, fmt.Errorf("unknown type %s", Quote(name))
}

func (t *Type) addElem(elem *Type) error {
	t.Elems = append(t.Elems, frozen(elem))
	if t.depth = max(t.depth, elem.depth+1); t.depth > MaxTypeDepth {
		return errTypeTooDeep
	}
	return nil
}

func frozen(t *Type) *Type {
	if !t.MultiCell() {
		return t
	}
	clone := *t
	clone.Frozen = true
	return &clone
}

func (p *typeParser) take(token string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimSpace(p.rest), token)
	return found
}

func (p *typeParser) expect(token string) error {
	if !p.take(token) {
		return fmt.Errorf("expected %q before %.20q", token, p.rest)
	}
	return nil
}

func (p *typeParser) word() string {
	text := strings.TrimSpace(p.rest)
	p.rest = strings.TrimLeftFunc(text, func(c rune) bool {
		return c == '_' || c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
	})
	return strings.ToLower(text[:len(text)-len(p.rest)])
}

// quoted reads up to the closing quote. A doubled quote stands for itself.
func (p *typeParser) quoted(quote string) (string, error) {
	var text strings.Builder
	for {
		part, rest, closed := strings.Cut(p.rest, quote)
		if !closed {
			return "", fmt.Errorf("a closing %s is missing", quote)
		}
		text.WriteString(part)
		var doubled bool
		if p.rest, doubled = strings.CutPrefix(rest, quote); !doubled {
			return text.String(), nil
		}
		text.WriteString(quote)
	}
}
