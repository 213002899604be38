package main

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/replication/verify"
)

func TestVerifyOnAStandbyOnly(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	requireExit(t, p.primary.Run("verify"), exitFailure, "run it on a standby")
	requireExit(t, p.standby.Run("verify"), 0, "Equal to the primary")
	var report verify.Report
	require.NoError(t, json.Unmarshal([]byte(p.standby.Run("verify", "--json", "--repair").Stdout), &report))
	require.True(t, report.Equal)

	p.primary.Stop()
	requireExit(t, p.standby.Run("verify", "--timeout", "200ms"), exitFailure)
}

func TestReportNamesTablesAndTheFirstKeys(t *testing.T) {
	t.Parallel()
	orders := verify.Difference{Subject: "public.orders", Kind: verify.Changed, More: true}
	for i := range shownKeys + 2 {
		orders.Keys = append(orders.Keys, verify.Key{Key: "\x1b" + strconv.Itoa(i), Kind: verify.Extra})
	}
	var out strings.Builder
	writeReport(&out, verify.Report{Position: "1/5", Differences: []verify.Difference{{Subject: "public.gone", Kind: verify.Missing}, orders}})
	require.Regexp(t, `(?s)^Different .* 1/5:\n  public.gone: missing\n  public.orders: changed\n    extra    \\u001b0\n.*b19\n    and 2 more.*too many`, out.String())
}
