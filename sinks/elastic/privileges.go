package elastic

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/elastic/go-elasticsearch/v8/esapi"
)

// CheckPrivileges returns an error that names the index privileges that the daemon lacks.
func (v *View) CheckPrivileges(ctx context.Context) error {
	if cfg := v.env.Config.Elasticsearch; cfg.Username == "" && !cfg.APIKey.IsSet() {
		return nil
	}
	names, needed := []string{v.alias, v.pattern()}, []string{"create_index", "maintenance", "read", "view_index_metadata", "write"}
	if v.shape.Retention > 0 {
		needed = append(needed, "delete_index")
	}
	entry, err := json.Marshal(map[string][]string{"names": names, "privileges": needed})
	if err != nil {
		return err
	}
	answer, err := v.client.do(ctx, esapi.SecurityHasPrivilegesRequest{Body: bytes.NewReader(fmt.Appendf(nil, `{"index":[%s]}`, entry))})
	if _, refused := errors.AsType[*StatusError](err); refused {
		return nil // a server with security off has no such API, and Plan reports a wrong password
	}
	if err != nil || answer.Get("has_all_requested").Bool() {
		return err
	}
	held := answer.Get("index").Map()
	missing := slices.DeleteFunc(needed, func(privilege string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return !held[name].Get(privilege).Bool() })
	})
	return fmt.Errorf("the Elasticsearch user %s lacks %s on %s: add %s to the indices of its role",
		answer.Get("username"), strings.Join(missing, ", "), strings.Join(names, " and "), entry)
}
