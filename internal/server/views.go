package server

import (
	"net/http"
	"slices"

	"github.com/geotail/geotail/internal/query"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// maxGroups is the most groups that are listed.
const maxGroups = 1000

// description tells a client which of a view's columns mean what.
type description struct {
	Name       string       `json:"name"`
	Kind       string       `json:"kind"`
	Source     string       `json:"source"`
	Answers    []query.Kind `json:"answers"`
	Problem    string       `json:"problem,omitempty"`
	Incomplete string       `json:"incomplete,omitempty"`
	Columns    []string     `json:"columns,omitempty"`
	Entity     []string     `json:"entity,omitempty"`
	Time       string       `json:"time,omitempty"`
	Lat        string       `json:"lat,omitempty"`
	Lon        string       `json:"lon,omitempty"`
	Group      string       `json:"group,omitempty"`
	Age        string       `json:"age,omitempty"`
}

func describe(target *query.Target) description {
	d := description{Name: target.Name, Kind: target.Kind, Source: target.Source, Incomplete: target.Incomplete}
	d.Answers = slices.DeleteFunc(slices.Clone(query.Kinds), func(kind query.Kind) bool { return !target.Answers(kind) })
	if target.Problem != nil {
		d.Problem = target.Problem.Error()
		return d
	}
	shape := target.Reader.Shape()
	for _, field := range target.Fields() {
		switch d.Columns = append(d.Columns, field.Name); {
		case field.Index < 0:
		case field.Index == shape.Time:
			d.Time = field.Name
		case slices.Contains(shape.Entity, field.Index):
			d.Entity = append(d.Entity, field.Name)
		case shape.Columns[field.Index] == shape.Lat:
			d.Lat = field.Name
		case shape.Columns[field.Index] == shape.Lon:
			d.Lon = field.Name
		}
	}
	if target.Answers(query.Latest) {
		d.Group, d.Age = d.Columns[0], target.AgeField()
	}
	return d
}

func (h *handler) views(w http.ResponseWriter, r *http.Request) error {
	targets, err := h.Targets(r.Context())
	if err != nil {
		return err
	}
	answer := struct {
		Views   []description `json:"views"`
		TileURL string        `json:"tile_url,omitempty"`
	}{make([]description, len(targets)), h.Config.HTTP.TileURL}
	for i := range targets {
		answer.Views[i] = describe(&targets[i])
	}
	writeJSON(w, http.StatusOK, answer)
	return nil
}

func (h *handler) groups(w http.ResponseWriter, r *http.Request) error {
	targets, err := h.Targets(r.Context())
	if err != nil {
		return err
	}
	target, err := query.Choose(targets, query.Latest, r.URL.Query().Get("view"))
	if err != nil {
		return err
	}
	groups, err := target.Reader.(sinks.GroupReader).Groups(r.Context(), maxGroups+1)
	if err != nil {
		return err
	}
	answer := struct {
		View    string   `json:"view"`
		Groups  []string `json:"groups"`
		Partial bool     `json:"partial"`
	}{target.Name, []string{}, len(groups) > maxGroups}
	groups, groupType := groups[:min(len(groups), maxGroups)], target.Fields()[0].Type
	slices.SortFunc(groups, func(a, b []byte) int { return schema.Compare(groupType, a, b) })
	for _, group := range groups {
		answer.Groups = append(answer.Groups, query.Text(groupType, group))
	}
	writeJSON(w, http.StatusOK, answer)
	return nil
}
