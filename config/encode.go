package config

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Settings returns the YAML of all but the sources. A secret is never in it: one that came from the
// environment or a file is named again, and a literal one becomes {env: GEOTAIL_SECTION_KEY}.
func (c *Config) Settings() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	settings := *c
	settings.Sources = nil
	if err := encoder.Encode(encodeValue(reflect.ValueOf(settings), "geotail")); err != nil {
		return nil, err
	}
	return text.Bytes(), encoder.Close()
}

func encodeValue(v reflect.Value, key string) *yaml.Node {
	switch value := v.Interface().(type) {
	case Secret:
		if value.form == "" {
			value.form, value.name = "env", strings.ToUpper(key)
		}
		return &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle, Content: []*yaml.Node{textNode(value.form), textNode(value.name)}}
	case Size:
		return textNode(fmt.Sprintf("%dB", int64(value))) // String rounds
	case fmt.Stringer:
		return textNode(value.String())
	case string:
		return textNode(value)
	}
	n := &yaml.Node{}
	switch v.Kind() {
	case reflect.Pointer:
		return encodeValue(v.Elem(), key)
	case reflect.Struct:
		n.Kind = yaml.MappingNode
		for _, f := range fieldsOf(v.Type()) {
			if member := v.FieldByIndex(f.index); !member.IsZero() {
				n.Content = append(n.Content, textNode(f.key), encodeValue(member, key+"_"+f.key))
			}
		}
	case reflect.Slice:
		n.Kind, n.Style = yaml.SequenceNode, yaml.FlowStyle
		for i := range v.Len() {
			n.Content = append(n.Content, encodeValue(v.Index(i), key))
		}
	default:
		n.Kind, n.Value = yaml.ScalarNode, fmt.Sprint(v)
	}
	return n
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}
