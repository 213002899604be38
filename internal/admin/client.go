package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/verify"
)

const maxAnswer = 256 << 20

// ErrNoAgent means that nothing answers on the socket, or that the agent went
// away before it had answered.
var ErrNoAgent = errors.New("no agent is running")

// Client talks to the agent of one data directory.
type Client struct{ Dir string }

// Status asks for the agent's status.
func (c Client) Status(ctx context.Context) (replication.Status, error) {
	return ask[replication.Status](ctx, c, http.MethodGet, statusPath)
}

// Wait calls [Node.Wait] in the agent.
func (c Client) Wait(ctx context.Context, standbys int, primaryOnly bool) error {
	_, err := c.call(ctx, http.MethodPost, fmt.Sprintf("%s?standbys=%d&primary=%t", waitPath, standbys, primaryOnly))
	return err
}

// Verify calls [Node.Verify] in the agent.
func (c Client) Verify(ctx context.Context, repair bool) (verify.Report, error) {
	return ask[verify.Report](ctx, c, http.MethodPost, fmt.Sprintf("%s?repair=%t", verifyPath, repair))
}

// Promote calls [Node.Promote] in the agent.
func (c Client) Promote(ctx context.Context, force bool) (replication.Promotion, error) {
	return ask[replication.Promotion](ctx, c, http.MethodPost, fmt.Sprintf("%s?force=%t", promotePath, force))
}

// Remove calls [Node.Remove] in the agent.
func (c Client) Remove(ctx context.Context, name string) error {
	_, err := c.call(ctx, http.MethodPost, removePath+"?name="+url.QueryEscape(name))
	return err
}

func ask[T any](ctx context.Context, c Client, method, path string) (result T, err error) {
	answer, err := c.call(ctx, method, path)
	if err != nil {
		return result, err
	}
	if err := json.Unmarshal(answer, &result); err != nil {
		return result, fmt.Errorf("read the agent's answer: %w", err)
	}
	return result, nil
}

func (c Client) call(ctx context.Context, method, path string) ([]byte, error) {
	gone := fmt.Errorf("%w with data directory %s", ErrNoAgent, c.Dir)
	conn, err := dial(ctx, c.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED):
		return nil, gone
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w: run this command as the agent's user", err)
	case err != nil:
		return nil, err
	}
	defer conn.Close()

	code, answer, err := exchange(ctx, conn, method, path)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil || code == http.StatusServiceUnavailable:
		return nil, gone
	case code == http.StatusNotFound:
		return nil, errors.New("the agent does not know this command: use the same version of replagent for both")
	case code != http.StatusOK:
		return nil, errors.New(strings.TrimSpace(string(answer)))
	}
	return answer, nil
}

func exchange(ctx context.Context, conn net.Conn, method, path string) (code int, answer []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://agent"+path, nil)
	if err != nil {
		return 0, nil, err
	}
	transport := http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableKeepAlives: true,
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return response.StatusCode, answer, err
}
