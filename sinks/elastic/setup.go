package elastic

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/elastic/go-elasticsearch/v8/esapi"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// field is one property of the mapping.
type field struct {
	Type            string `json:"type"`
	Format          string `json:"format,omitempty"`
	Index           *bool  `json:"index,omitempty"`
	Enabled         *bool  `json:"enabled,omitempty"`
	IgnoreAbove     int    `json:"ignore_above,omitempty"`
	IgnoreMalformed bool   `json:"ignore_malformed,omitempty"`
}

var numberTypes = map[schema.Kind]string{
	schema.TinyInt: "byte", schema.SmallInt: "short", schema.Int: "integer", schema.BigInt: "long",
	schema.Float: "float", schema.Double: "double", schema.Decimal: "double", schema.VarInt: "double",
}

// maxKeywordChars keeps a value of 4-byte characters within Lucene's limit on a term.
const maxKeywordChars = 8191

// fieldOf maps a column. Outside the key, a value that cannot be indexed is
// still stored, instead of costing the document its place.
func (v *View) fieldOf(column *schema.Column, inKey bool) field {
	switch kind := column.Type.Kind; {
	case column == v.shape.Lat || column == v.shape.Lon:
		// The geo_point does the searching; a range on one coordinate can still use doc values.
		return field{Type: "double", Index: new(false)}
	case numberTypes[kind] != "":
		return field{Type: numberTypes[kind], IgnoreMalformed: !inKey}
	case kind == schema.Timestamp || kind == schema.Date && !inKey:
		return field{Type: "date", IgnoreMalformed: !inKey}
	case kind == schema.Boolean:
		return field{Type: "boolean"}
	case !column.Type.Scalar():
		return field{Type: "object", Enabled: new(false)}
	case inKey:
		return field{Type: "keyword"}
	}
	return field{Type: "keyword", IgnoreAbove: maxKeywordChars}
}

func (v *View) properties() map[string]field {
	properties := map[string]field{
		deletedField:  {Type: "boolean"},
		expiresField:  {Type: "date", Format: "epoch_second"},
		v.dateField(): {Type: "date"},
	}
	if v.shape.Lat != nil {
		properties[v.options.LocationAs] = field{Type: "geo_point"}
	}
	for i, column := range v.columns() {
		if !v.shape.Derives(i) {
			properties[column.Name] = v.fieldOf(column, i < v.shape.KeyColumns)
		}
	}
	return properties
}

// liveFilter hides tombstones and expired rows.
const liveFilter = `{"bool":{"must_not":[{"term":{"` + deletedField + `":true}},{"range":{"` + expiresField + `":{"lte":"now"}}}]}}`

// template is the index template. Fields that the mapping lacks are stored and not indexed.
func (v *View) template(properties []byte) []byte {
	return fmt.Appendf(nil, `{"index_patterns":[%q],"priority":500,"_meta":{"managed_by":"geotail"},"template":{`+
		`"settings":{"number_of_shards":%d,"auto_expand_replicas":"0-1","refresh_interval":"1s"},`+
		`"aliases":{%q:{"filter":%s},"{index}%s":{}},"mappings":{"dynamic":false,"properties":%s}}}`,
		v.pattern(), v.options.Shards, v.alias, liveFilter, writeSuffix, properties)
}

// storedTemplate returns a result that does not exist if there is no template.
func (v *View) storedTemplate(ctx context.Context) (gjson.Result, error) {
	answer, err := v.client.do(ctx, esapi.IndicesGetIndexTemplateRequest{Name: v.alias})
	if isStatus(err, http.StatusNotFound) {
		err = nil
	}
	return answer.Get("index_templates.0.index_template"), err
}

// Plan implements sinks.Setup.
func (v *View) Plan(ctx context.Context) ([]sinks.Step, error) {
	behindAlias, err := v.indexIDs(ctx, v.alias)
	if err != nil {
		return nil, err
	}
	for index := range behindAlias {
		if !strings.HasPrefix(index, v.alias+indexInfix) {
			return nil, fmt.Errorf("the name already stands for index %s, which is not ours: give the view another name", index)
		}
	}
	stored, err := v.storedTemplate(ctx)
	if err != nil {
		return nil, err
	}
	if stored.Exists() && stored.Get("_meta.managed_by").String() != "geotail" {
		return nil, fmt.Errorf("an index template named %s exists and is not ours: give the view another name", v.alias)
	}
	properties, added, err := v.mergeProperties(stored.Get("template.mappings.properties").Map())
	if err != nil {
		return nil, err
	}

	var steps []sinks.Step
	// The indices go first: the template is how a later init knows that the fields are there.
	if added && len(behindAlias) > 0 {
		mapping := fmt.Appendf(nil, `{"properties":%s}`, properties)
		steps = append(steps, v.step("PUT /"+v.pattern()+"/_mapping", mapping, func() esapi.Request {
			return esapi.IndicesPutMappingRequest{Index: []string{v.pattern()}, Body: bytes.NewReader(mapping)}
		}))
	}
	if template := v.template(properties); added || stored.Get("template.settings.index.number_of_shards").Int() != int64(v.options.Shards) {
		steps = append(steps, v.step("PUT /_index_template/"+v.alias, template, func() esapi.Request {
			return esapi.IndicesPutIndexTemplateRequest{Name: v.alias, Body: bytes.NewReader(template)}
		}))
	}
	if behindAlias[v.anchor()] == "" {
		steps = append(steps, sinks.Step{Text: "PUT /" + v.anchor(), Apply: func(ctx context.Context) error { return v.createIndex(ctx, v.anchor()) }})
	}
	return steps, nil
}

// mergeProperties adds the fields that the view needs to those that the template has.
func (v *View) mergeProperties(stored map[string]gjson.Result) (properties []byte, added bool, err error) {
	merged := map[string]json.RawMessage{}
	for name, have := range stored {
		merged[name] = json.RawMessage(have.Raw)
	}
	for name, want := range v.properties() {
		have, has := stored[name]
		if haveType := have.Get("type").String(); has && haveType != want.Type {
			return nil, false, fmt.Errorf("field %s is mapped as %s, but the view needs %s: give the view another name", name, haveType, want.Type)
		}
		if !has {
			added = true
			if merged[name], err = json.Marshal(want); err != nil {
				return nil, false, err
			}
		}
	}
	properties, err = json.Marshal(merged)
	return properties, added, err
}

func (v *View) step(line string, body []byte, request func() esapi.Request) sinks.Step {
	return sinks.Step{Text: line + "\n" + string(body), Apply: func(ctx context.Context) error {
		_, err := v.client.do(ctx, request())
		return err
	}}
}
