package web

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication"
)

func scrape() string {
	return get(fixed(replication.Status{
		Name: "a", Role: ha.RolePrimary, State: replication.StateStreaming, Ready: true, Position: "2/8812",
		Reconnects: map[replication.Cause]int{replication.CauseCopyStall: 3},
		SetAside:   []replication.SetAside{{}, {Expires: time.Now()}, {Expires: time.Now()}},
		Standbys: []replication.StandbyStatus{
			{Name: "b", LagSeconds: 1.5}, {Name: "b", State: replication.StateDisconnected}, {Name: "\"\n\xff"},
		},
	}), "/metrics")
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile("../../" + path)
	require.NoError(t, err)
	return string(text)
}

func TestMetricsFollowTheStatusAndTheConventions(t *testing.T) {
	text := scrape()
	for _, line := range []string{
		`replagent_info{name="a",role="primary",state="streaming"} 1`,
		`replagent_ready 1`,
		`replagent_set_aside_files{kind="permanent"} 1`,
		`replagent_set_aside_files{kind="expiring"} 2`,
		`replagent_position_bytes 8812`,
		`replagent_reconnects_total{cause="copy_stall"} 3`,
		`replagent_standby_lag_seconds{standby="b"} 1.5`,
		`replagent_standby_connected{standby="b#2"} 0`,
		`replagent_standby_connected{standby="\"\n?"} 1`,
	} {
		require.Contains(t, text, "\n"+line+"\n")
	}
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	require.NoError(t, err)
	require.Empty(t, problems)
}

func TestDocsAlertsAndDashboardNameRealMetrics(t *testing.T) {
	served := scrape()
	docs, alerts, dashboard := readFile(t, "docs/monitoring.md"), readFile(t, "deploy/prometheus/alerts.yml"), readFile(t, "deploy/grafana/dashboard.json")
	require.True(t, json.Valid([]byte(dashboard)))
	metric := regexp.MustCompile(`replagent_\w*[a-z]\b`)
	for _, name := range metric.FindAllString(docs+alerts+dashboard, -1) {
		require.Contains(t, served, "# TYPE "+name+" ")
	}
	for _, name := range metric.FindAllString(served, -1) {
		require.Regexp(t, "`("+name+"|"+strings.Replace(name, "_standby_", "_", 1)+")`", docs)
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(alerts, -1) {
		require.Contains(t, docs, "| `"+alert[1]+"` |")
		require.Contains(t, readFile(t, "deploy/prometheus/alerts_test.yml"), "alertname: "+alert[1])
	}
}

func TestAlertsFireUnderPromtool(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip(err)
	}
	// Reading them here tells the test cache that they matter.
	require.NotEmpty(t, readFile(t, "deploy/prometheus/alerts.yml")+readFile(t, "deploy/prometheus/alerts_test.yml"))
	out, err := exec.CommandContext(t.Context(), promtool, "test", "rules", "../../deploy/prometheus/alerts_test.yml").CombinedOutput()
	require.NoError(t, err, string(out))
}
