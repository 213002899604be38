package web

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/replagent/replagent/replication"
)

func metrics(status func() replication.Status) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{status}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collector reads one status for each scrape, so that its metrics agree.
type collector struct{ status func() replication.Status }

// Describe sends nothing, since which metrics exist depends on the role.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := c.status()
	node := series{out: out, prefix: "replagent_"}
	node.with(prometheus.Labels{"name": s.Name, "role": string(s.Role), "state": string(s.State)}).
		gauge("info", "Always 1, with the node's name, role and state.", 1)
	node.gauge("epoch", "How many primaries the cluster has had.", float64(s.Epoch))
	node.gauge("writable", "1 on the node that clients should write to.", flag(s.Writable))
	node.gauge("failover_armed", "1 while the cluster replaces a lost primary by itself.", flag(s.Failover.Armed))
	permanent := keptForGood(s)
	for kind, count := range map[string]int{"permanent": permanent, "expiring": len(s.SetAside) - permanent} {
		node.with(prometheus.Labels{"kind": kind}).gauge("set_aside_files", "Files of data that was saved before being replaced.", float64(count))
	}
	node.progress(self(s))
	for cause, count := range s.Reconnects {
		node.with(prometheus.Labels{"cause": string(cause)}).
			send("reconnects_total", "Sessions lost since the agent started.", prometheus.CounterValue, float64(count))
	}
	for _, b := range distinctlyNamed(s.Standbys) {
		standby := series{out: out, prefix: "replagent_standby_", labels: prometheus.Labels{"standby": b.Name}}
		standby.gauge("connected", "1 while the standby has a link to this primary.", flag(b.State != replication.StateDisconnected))
		standby.progress(b)
	}
}

// keptForGood counts what is set aside as more than a precaution.
func keptForGood(s replication.Status) (count int) {
	for _, kept := range s.SetAside {
		if kept.Expires.IsZero() {
			count++
		}
	}
	return count
}

// self describes a node as its primary would.
func self(s replication.Status) replication.StandbyStatus {
	return replication.StandbyStatus{
		Name: s.Name, State: s.State, Ready: s.Ready, Position: s.Position, LagBytes: s.LagBytes, LagSeconds: s.LagSeconds,
		Copy: s.Copy, WaitingOn: s.WaitingOn, LastError: s.LastError,
	}
}

// distinctlyNamed numbers standbys that share a name, as those on one host do
// by default. Two equal label sets would fail the whole scrape.
func distinctlyNamed(standbys []replication.StandbyStatus) []replication.StandbyStatus {
	taken := map[string]bool{}
	var named []replication.StandbyStatus
	for _, b := range standbys {
		base := strings.ToValidUTF8(b.Name, "?")
		b.Name = base
		for n := 2; taken[b.Name]; n++ {
			b.Name = fmt.Sprintf("%s#%d", base, n)
		}
		taken[b.Name], named = true, append(named, b)
	}
	return named
}

type series struct {
	out    chan<- prometheus.Metric
	prefix string
	labels prometheus.Labels
}

func (s series) with(labels prometheus.Labels) series { return series{s.out, s.prefix, labels} }

func (s series) progress(b replication.StandbyStatus) {
	_, offset := parsePosition(b.Position)
	s.gauge("ready", "1 on a primary that is capturing, or a standby that is whole and following.", flag(b.Ready))
	s.gauge("stopped", "1 while the engine has failed and waits for its next try.", flag(b.State == replication.StateStopped))
	s.gauge("waiting", "1 while something named in waiting_on holds things up.", flag(b.WaitingOn != ""))
	s.gauge("position_bytes", "The offset of the position in the journal.", float64(offset))
	s.gauge("lag_bytes", "Journal that the primary is known to have beyond the position.", float64(b.LagBytes))
	s.gauge("lag_seconds", "How long the oldest change beyond the position has waited.", b.LagSeconds)
	s.gauge("copy_done_bytes", "The durable cursor of the running or last copy.", float64(b.Copy.DoneBytes))
	s.gauge("copy_size_bytes", "The size of the running or last copy.", float64(b.Copy.TotalBytes))
	s.gauge("copying", "1 while a copy is being received or finished.", flag(isCopying(b.State)))
}

func (s series) gauge(name, help string, value float64) {
	s.send(name, help, prometheus.GaugeValue, value)
}

func (s series) send(name, help string, kind prometheus.ValueType, value float64) {
	desc := prometheus.NewDesc(s.prefix+name, help, nil, s.labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}

func isCopying(state replication.State) bool {
	return state == replication.StateCopying || state == replication.StateFinishing
}

// parsePosition returns zeros for a node that has no position yet.
func parsePosition(position string) (epoch, offset int64) {
	if _, err := fmt.Sscanf(position, "%d/%d", &epoch, &offset); err != nil {
		return 0, 0
	}
	return epoch, offset
}
