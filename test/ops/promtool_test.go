//go:build servers

package ops_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAlertRules(t *testing.T) {
	assert.Contains(t, output(t, "promtool", "check", "rules", alertsFile), "SUCCESS")
	assert.Contains(t, output(t, "promtool", "test", "rules", "testdata/alerts_test.yml"), "SUCCESS")
}

func TestDashboardQueriesParse(t *testing.T) {
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: q%d, expr: %q}\n", i, strings.ReplaceAll(query, "$__rate_interval", "1m"))
	}
	path := filepath.Join(t.TempDir(), "rules.yml")
	require.NoError(t, os.WriteFile(path, []byte(rules), 0o600))
	assert.Contains(t, output(t, "promtool", "check", "rules", path), "SUCCESS")
}
