package web

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication"
)

// healthCheck says whether a node passes, or why the request makes no sense.
type healthCheck func(s replication.Status, r *http.Request) (bool, error)

func healthChecks() map[string]healthCheck {
	return map[string]healthCheck{
		"/livez":   func(replication.Status, *http.Request) (bool, error) { return true, nil },
		"/readyz":  func(s replication.Status, _ *http.Request) (bool, error) { return s.Ready, nil },
		"/primary": func(s replication.Status, _ *http.Request) (bool, error) { return s.Writable, nil },
		"/replica": func(s replication.Status, r *http.Request) (bool, error) {
			near, err := withinLag(s, r.URL.Query().Get("lag"))
			return s.Ready && s.Role == ha.RoleStandby && near, err
		},
	}
}

// withinLag reads a limit as a duration or, as Patroni does, as bytes with
// units in powers of 1024.
func withinLag(s replication.Status, limit string) (bool, error) {
	if limit == "" {
		return true, nil
	}
	if d, err := time.ParseDuration(limit); err == nil && d > 0 {
		return s.LagSeconds <= d.Seconds(), nil
	}
	binary := strings.NewReplacer("kb", "kib", "mb", "mib", "gb", "gib", "tb", "tib")
	bytes, err := humanize.ParseBytes(binary.Replace(strings.ToLower(limit)))
	if err != nil {
		return false, fmt.Errorf("lag %q is neither a duration nor a size: write it as in 5s or 16MB", limit)
	}
	return s.LagBytes <= int64(min(bytes, math.MaxInt64)), nil
}

func health(status func() replication.Status, passes healthCheck) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s := status()
		passed, err := passes(s, r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if !passed {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		// It fails only when the client has gone.
		_ = json.NewEncoder(w).Encode(struct {
			Name       string            `json:"name"`
			Role       ha.Role           `json:"role"`
			State      replication.State `json:"state"`
			Ready      bool              `json:"ready"`
			LagBytes   int64             `json:"lag_bytes"`
			LagSeconds float64           `json:"lag_seconds"`
		}{s.Name, s.Role, s.State, s.Ready, s.LagBytes, s.LagSeconds})
	}
}
