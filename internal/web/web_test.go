package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication"
)

func fixed(s replication.Status) http.Handler {
	return newHandler(func() replication.Status { return s }, new(history))
}

func request(handler http.Handler, method, target string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(method, target, nil))
	return response
}

func get(handler http.Handler, target string) string {
	return request(handler, http.MethodGet, target).Body.String()
}

func TestHealthChecksFollowRoleReadinessAndLag(t *testing.T) {
	nodes := []replication.Status{
		{Role: ha.RolePrimary, Ready: true, Writable: true},
		{Role: ha.RolePrimary},
		{Role: ha.RoleStandby, Ready: true, LagSeconds: 5, LagBytes: 16 << 10},
		{Role: ha.RoleStandby},
	}
	for target, want := range map[string][]int{
		"/livez":              {200, 200, 200, 200},
		"/readyz":             {200, 503, 200, 503},
		"/primary":            {200, 503, 503, 503},
		"/replica":            {503, 503, 200, 503},
		"/replica?lag=5s":     {503, 503, 200, 503},
		"/replica?lag=4999ms": {503, 503, 503, 503},
		"/replica?lag=16kB":   {503, 503, 200, 503},
		"/replica?lag=16383":  {503, 503, 503, 503},
		"/replica?lag=soon":   {400, 400, 400, 400},
	} {
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodOptions} {
			var got []int
			for _, s := range nodes {
				got = append(got, request(fixed(s), method, target).Code)
			}
			require.Equal(t, want, got, "%s %s", method, target)
		}
	}
	require.Equal(t, http.StatusMethodNotAllowed, request(fixed(nodes[0]), http.MethodPost, "/primary").Code)
	require.Equal(t, http.StatusNotFound, request(fixed(nodes[0]), http.MethodGet, "/primry").Code)
}

func TestStuckNodeIsNotAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := newHandler(func() replication.Status {
			<-t.Context().Done()
			return replication.Status{}
		}, new(history))
		began := time.Now()
		require.Equal(t, http.StatusServiceUnavailable, request(handler, http.MethodGet, "/livez").Code)
		require.Equal(t, answerLimit, time.Since(began))
	})
}

func TestErrorTextIsNeverServed(t *testing.T) {
	const failure = `invalid input syntax for type integer: "alice"`
	handler := fixed(replication.Status{
		Role: ha.RolePrimary, LastError: failure,
		Standbys: []replication.StandbyStatus{{Name: "b", State: replication.StateConnecting, LastError: failure + ": connection refused"}},
	})
	for _, target := range []string{"/", "/metrics", "/livez", "/readyz", "/primary", "/replica"} {
		require.NotContains(t, get(handler, target), "alice", target)
	}
	require.Contains(t, get(handler, "/"), "a connection was refused")
}

func TestPrimaryIsNotCalledHealthyWithoutAWorkingStandby(t *testing.T) {
	headline := func(standbys ...replication.StandbyStatus) string {
		return newView(replication.Status{Role: ha.RolePrimary, Ready: true, Writable: true, Standbys: standbys}, nil, nil).Self.Verdict
	}
	good := replication.StandbyStatus{Ready: true}
	require.Equal(t, "Healthy", headline(good))
	require.Equal(t, "No standby", headline())
	require.Equal(t, "Degraded", headline(good, replication.StandbyStatus{State: replication.StateDisconnected}))
	require.Equal(t, "Degraded", headline(replication.StandbyStatus{Ready: true, LagSeconds: 60}))
}

func TestHistoryRecordsRatesAndCausesWithinBounds(t *testing.T) {
	var past history
	now := time.Unix(0, 0)
	s := replication.Status{Role: ha.RoleStandby, State: replication.StateStarting, Position: "0/0"}
	step := func() (sample, string) {
		now = now.Add(2 * time.Second)
		past.record(s, now)
		samples, events := past.recent(s.Events)
		return samples[len(samples)-1], events[0].Text
	}
	step()

	s.State, s.Position = replication.StateStreaming, "1/9000"
	latest, text := step()
	require.Zero(t, latest.rate, "a position that became known is no throughput")
	require.Equal(t, "streaming", text)

	s.Position, s.LagSeconds = "1/9100", 3
	s.Events = []replication.Event{{Time: now.Add(time.Second), Kind: replication.EventReconnect, What: "idle"}}
	latest, text = step()
	require.Equal(t, sample{at: now, lag: 3, rate: 50}, latest)
	require.Equal(t, "reconnected: no byte arrived on the data link (idle)", text)

	s.Events = append(s.Events, replication.Event{Time: now.Add(time.Second), Kind: replication.EventRole, What: "primary", Detail: "promoted"})
	_, text = step()
	require.Equal(t, "became primary: promoted", text)

	for i := range 2 * maxSamples {
		s.Failover.Armed = i%2 == 0
		step()
	}
	samples, events := past.recent(s.Events)
	require.Len(t, samples, maxSamples)
	require.Len(t, events, maxEvents)
	require.Len(t, strings.Fields(newView(s, samples, events).Plots[0].Points), maxSamples)
}

func TestStandbyShowsEveryMember(t *testing.T) {
	page := get(fixed(replication.Status{
		Name: "b", Role: ha.RoleElecting, State: replication.StateConnecting, Primary: "a",
		Failover: replication.FailoverStatus{Detail: "not armed"},
		Members: []replication.MemberStatus{
			{Name: "a", Role: ha.RolePrimary}, {Name: "b", Role: ha.RoleStandby, Voter: true},
			{Name: "w", Role: ha.RoleWitness, Voter: true, Suspecting: true},
		},
	}), "/")
	require.Regexp(t, `(?s)failover not armed.*>a<.*>b<.*electing, voter, this node.*>w<.*witness, voter, suspects the primary`, page)
	require.Equal(t, 3, strings.Count(page, "<article"))
}
