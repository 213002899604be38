package web

import (
	"context"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/replagent/replagent/internal/httpserve"
	"github.com/replagent/replagent/replication"
)

const (
	// answerLimit turns a node that is stuck into a 503, not a hung check.
	answerLimit = 3 * time.Second
	// maxRequests bounds what a stuck node, or an eager client, can pile up.
	maxRequests  = 64
	clientLimit  = 30 * time.Second
	maxHeaderLen = 16 << 10
)

// Serve answers on the listener until ctx ends, and closes it.
func Serve(ctx context.Context, listener net.Listener, status func() replication.Status) error {
	var past history
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for ticks := time.Tick(sampleInterval); ; {
			past.record(status(), time.Now())
			select {
			case <-ctx.Done():
				return nil
			case <-ticks:
			}
		}
	})
	group.Go(func() error {
		return httpserve.Serve(ctx, listener, &http.Server{
			Handler: newHandler(status, &past), ReadTimeout: clientLimit, WriteTimeout: clientLimit, MaxHeaderBytes: maxHeaderLen,
		})
	})
	return group.Wait()
}

func newHandler(status func() replication.Status, past *history) http.Handler {
	mux := http.NewServeMux()
	for path, passes := range healthChecks() {
		// HAProxy checks with OPTIONS unless told otherwise.
		mux.Handle("GET "+path, health(status, passes))
		mux.Handle("OPTIONS "+path, health(status, passes))
	}
	mux.Handle("GET /metrics", metrics(status))
	mux.Handle("GET /{$}", page(status, past))
	mux.Handle("GET /static/{file}", http.FileServerFS(files))

	slots := make(chan struct{}, maxRequests)
	bounded := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-r.Context().Done():
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'")
		mux.ServeHTTP(w, r)
	})
	return http.TimeoutHandler(bounded, answerLimit, "the agent does not answer\n")
}
