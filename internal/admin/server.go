package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/replagent/replagent/replication"
)

const (
	statusPath    = "/v1/status"
	waitPath      = "/v1/wait"
	headerTimeout = 10 * time.Second
)

// Node is what the socket serves.
type Node interface {
	Status() replication.Status
	// Wait returns once all that the primary has committed is readable on this
	// standby, or on a primary once so many standbys hold it.
	Wait(ctx context.Context, standbys int) error
}

// Serve answers commands until ctx ends, and closes the listener.
func Serve(ctx context.Context, listener net.Listener, node Node) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+statusPath, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(node.Status()) // It fails only when the client has gone.
	})
	mux.HandleFunc("POST "+waitPath, func(w http.ResponseWriter, r *http.Request) {
		standbys, err := strconv.Atoi(r.FormValue("standbys"))
		if err != nil {
			http.Error(w, "standbys is not a number", http.StatusBadRequest)
			return
		}
		switch err := node.Wait(r.Context(), standbys); {
		case err == nil:
		case ctx.Err() != nil:
			http.Error(w, "it is stopping", http.StatusServiceUnavailable)
		default:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: headerTimeout,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve commands: %w", err)
	}
	return nil
}
