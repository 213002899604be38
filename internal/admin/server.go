package admin

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"strconv"

	"github.com/replagent/replagent/internal/httpserve"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/verify"
)

const (
	statusPath  = "/v1/status"
	waitPath    = "/v1/wait"
	verifyPath  = "/v1/verify"
	promotePath = "/v1/promote"
	removePath  = "/v1/remove"
)

// Node is what the socket serves.
type Node interface {
	Status() replication.Status
	// Wait returns once all that the primary has committed is readable on this
	// standby, or on a primary once so many standbys hold it. With primaryOnly,
	// a node that ceases to be the primary fails.
	Wait(ctx context.Context, standbys int, primaryOnly bool) error
	// Verify compares a standby with its primary, and may repair it.
	Verify(ctx context.Context, repair bool) (verify.Report, error)
	// Promote makes this node the primary.
	Promote(ctx context.Context, force bool) (replication.Promotion, error)
	// Remove forgets a member.
	Remove(ctx context.Context, name string) error
}

// Serve answers commands until ctx ends, and closes the listener.
func Serve(ctx context.Context, listener net.Listener, node Node) error {
	mux := http.NewServeMux()
	mux.Handle("GET "+statusPath, command(ctx, func(*http.Request) (replication.Status, error) {
		return node.Status(), nil
	}))
	mux.Handle("POST "+waitPath, command(ctx, func(r *http.Request) (struct{}, error) {
		standbys, err := strconv.Atoi(r.FormValue("standbys"))
		if err != nil {
			return struct{}{}, err
		}
		return struct{}{}, node.Wait(r.Context(), standbys, r.FormValue("primary") == "true")
	}))
	mux.Handle("POST "+verifyPath, command(ctx, func(r *http.Request) (verify.Report, error) {
		return node.Verify(r.Context(), r.FormValue("repair") == "true")
	}))
	mux.Handle("POST "+promotePath, command(ctx, func(r *http.Request) (replication.Promotion, error) {
		return node.Promote(r.Context(), r.FormValue("force") == "true")
	}))
	mux.Handle("POST "+removePath, command(ctx, func(r *http.Request) (struct{}, error) {
		return struct{}{}, node.Remove(r.Context(), r.FormValue("name"))
	}))
	return httpserve.Serve(ctx, listener, &http.Server{Handler: mux})
}

// command answers with a result as JSON, or with an error as text.
func command[T any](serving context.Context, do func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch result, err := do(r); {
		case err == nil:
			_ = json.NewEncoder(w).Encode(result) // It fails only when the client has gone.
		case serving.Err() != nil:
			http.Error(w, "it is stopping", http.StatusServiceUnavailable)
		default:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}
