package ops_test

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/daemon"
)

const alertsFile = "../../deploy/alerts.yml"

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	text, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s", text)
	return string(text)
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, "../../deploy/dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	return queries
}

func TestDashboardAndAlertsUseMetricsThatExist(t *testing.T) {
	for _, file := range []string{"../../deploy/dashboard.json", alertsFile} {
		used := matches(`geotail_\w+`, readFile(t, file))
		require.NotEmpty(t, used)
		assert.Subset(t, metricNames(), used, file)
	}
	assert.NotEmpty(t, dashboardQueries(t))
}

func TestEveryAlertHasItsRunbook(t *testing.T) {
	rules := readFile(t, alertsFile)
	alerts := matches(`alert: (\w+)`, rules)
	assert.Equal(t, alerts, matches(`### (Geotail\w+)`, readFile(t, "../../docs/operations.md")))
	assert.Equal(t, strings.ToLower(strings.Join(alerts, " ")), strings.Join(matches(`operations.md#(\w+)`, rules), " "))
}

func TestContainerExamples(t *testing.T) {
	documents := strings.Split(readFile(t, "../../deploy/kubernetes.yaml"), "\n---\n")
	var configMap struct{ Data map[string]string }
	require.NoError(t, yaml.Unmarshal([]byte(documents[0]), &configMap))
	t.Setenv("GEOTAIL_HTTP_TOKEN", "token")
	for _, text := range []string{configMap.Data["geotail.yaml"], readFile(t, "../../deploy/compose/geotail.yaml")} {
		cfg, err := config.Parse([]byte(text), "geotail.yaml")
		require.NoError(t, err)
		assert.NoError(t, daemon.CheckKinds(cfg))
	}

	_, sidecar, found := strings.Cut(documents[len(documents)-1], "- name: geotail\n")
	require.True(t, found)
	assert.NotRegexp(t, "Probe|limits", sidecar, "they could take Cassandra's pod out of service")
}
