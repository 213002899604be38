package web

import (
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/terminal"
	"github.com/replagent/replagent/replication"
)

//go:embed page.html static
var files embed.FS

// The size of a plot's view box, and the least time that it spans.
const (
	plotWidth  = 600
	plotHeight = 100
	leastSpan  = time.Minute
)

const shownTables = 8

// view is all that the page shows.
type view struct {
	Now   time.Time
	Epoch uint64
	// Self is this node, which is also the Primary or one of the Standbys.
	Self, Primary member
	Standbys      []member
	Failover      string
	Plots         []plot
	Events        []event
}

type member struct {
	diagnosis
	Name, Role, State, Position, Lag string
	IsSelf, Voter, Suspecting        bool
	// Copy is empty unless one is running.
	Copy        string
	Done, Total int64
	Tables      []string
}

type plot struct{ Title, Now, Top, Span, Points string }

func page(status func() replication.Status, past *history) http.HandlerFunc {
	layout := template.Must(template.ParseFS(files, "page.html"))
	return func(w http.ResponseWriter, _ *http.Request) {
		s := status()
		samples, events := past.recent(s.Events)
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		if err := layout.Execute(w, newView(s, samples, events)); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

func newView(s replication.Status, samples []sample, events []event) view {
	v := view{Now: time.Now(), Epoch: uint64(s.Epoch), Failover: s.Failover.Detail, Self: newMember(self(s), s.Role, stillFor(samples)), Events: events}
	v.Self.IsSelf = true
	if s.Role == ha.RolePrimary {
		v.Primary = v.Self
	} else {
		v.Primary, v.Standbys = member{Name: s.Primary, Role: string(ha.RolePrimary)}, []member{v.Self}
	}
	for _, b := range distinctlyNamed(s.Standbys) {
		standby := newMember(b, ha.RoleStandby, 0)
		v.Standbys = append(v.Standbys, standby)
		// The headline is read first, and must not call such a cluster healthy.
		if standby.Tone == toneBad && v.Self.Tone == toneGood {
			v.Self.diagnosis = diagnosis{toneBusy, "Degraded", []string{fmt.Sprintf("Standby %s: %s.", standby.Name, strings.ToLower(standby.Verdict))}}
		}
	}
	if s.Role == ha.RolePrimary && !s.Writable && v.Self.Tone == toneGood {
		v.Self.diagnosis = diagnosis{toneBusy, "Not drawing clients", []string{"No other voter has joined yet."}}
	}
	if len(v.Standbys) == 0 && v.Self.Tone == toneGood {
		v.Self.diagnosis = diagnosis{toneBusy, "No standby", []string{"None has connected since this agent started."}}
	}
	v.addMembers(s.Members)
	v.Plots = []plot{
		newPlot("Lag", samples, 1, func(s sample) float64 { return s.lag }, func(n float64) string { return fmt.Sprintf("%.1f s", n) }),
		newPlot("Throughput", samples, 1<<10, func(s sample) float64 { return s.rate }, func(n float64) string { return terminal.Bytes(int64(n)) + "/s" }),
	}
	return v
}

// addMembers adds the nodes of which only the cluster's record is known here,
// and what it says of the others.
func (v *view) addMembers(members []replication.MemberStatus) {
	for _, m := range members {
		if m.Role == ha.RolePrimary {
			continue
		}
		i := slices.IndexFunc(v.Standbys, func(b member) bool { return b.Name == m.Name })
		if i < 0 {
			i, v.Standbys = len(v.Standbys), append(v.Standbys, member{Name: m.Name})
		}
		if !v.Standbys[i].IsSelf {
			v.Standbys[i].Role = string(m.Role)
		}
		v.Standbys[i].Voter, v.Standbys[i].Suspecting = m.Voter, m.Suspecting
	}
}

func newMember(b replication.StandbyStatus, role ha.Role, still time.Duration) member {
	m := member{diagnosis: diagnose(b, still), Name: b.Name, Role: string(role), State: string(b.State), Position: b.Position}
	if role != ha.RolePrimary {
		m.Lag = fmt.Sprintf("%.1f s, %s", b.LagSeconds, terminal.Bytes(b.LagBytes))
	}
	if still >= stillAfter {
		b.Copy.BytesPerSecond = 0 // An average from before the stall would promise an end.
	}
	if b.Copy.TotalBytes > 0 && (isCopying(b.State) || !b.Ready && b.Copy.DoneBytes < b.Copy.TotalBytes) {
		m.Copy, m.Done, m.Total = terminal.CopyProgress(b.Copy), b.Copy.DoneBytes, b.Copy.TotalBytes
		for _, table := range b.Copy.Tables[:min(len(b.Copy.Tables), shownTables)] {
			if still >= stillAfter {
				table.BytesPerSecond = 0
			}
			m.Tables = append(m.Tables, table.Name+": "+terminal.TableProgress(table))
		}
	}
	return m
}

// newPlot scales samples to the view box, whose top stands for at least leastTop.
func newPlot(title string, samples []sample, leastTop float64, value func(sample) float64, format func(float64) string) plot {
	if len(samples) == 0 {
		return plot{Title: title}
	}
	last, top := samples[len(samples)-1], leastTop
	for _, s := range samples {
		top = max(top, value(s))
	}
	span := max(last.at.Sub(samples[0].at), leastSpan)
	var points strings.Builder
	for _, s := range samples {
		fmt.Fprintf(&points, "%.1f,%.1f ", plotWidth*(1-last.at.Sub(s.at).Seconds()/span.Seconds()), plotHeight*(1-value(s)/top))
	}
	return plot{Title: title, Now: format(value(last)), Top: format(top), Span: fmt.Sprintf("%.0f s", span.Seconds()), Points: points.String()}
}
