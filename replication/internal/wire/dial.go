package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/gorilla/websocket"
)

// DialFunc opens a network connection.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Dial opens a link and greets the listener, all before ctx ends. The link
// does not end with ctx. A nil dial means TCP.
func Dial(ctx context.Context, url string, config *tls.Config, dial DialFunc, key, hello []byte) (*Link, []byte, error) {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	var s *socket
	spare := func() bool { return true }
	dialer := websocket.Dialer{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: config,
		NetDialContext: func(dialCtx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(dialCtx, network, address)
			if err != nil {
				return nil, err
			}
			// The library ignores cancellation while it awaits the upgrade.
			spare = context.AfterFunc(ctx, func() { _ = conn.Close() })
			s = &socket{Conn: conn}
			return s, nil
		},
	}
	// Without the deadline, the cause that ctx ends with is the only way to time out.
	dialCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()

	ws, response, err := dialer.DialContext(dialCtx, url, nil) //nolint:bodyclose // the library has read and closed it
	if errors.Is(err, websocket.ErrBadHandshake) && response != nil {
		err = fmt.Errorf("the server answered HTTP %d, not a WebSocket upgrade: check the URL, its scheme and any proxy",
			response.StatusCode)
	}
	var link *Link
	var welcome []byte
	if err == nil {
		link = newLink(ws, s)
		welcome, err = link.Greet(key, hello)
	}
	if !spare() || ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		if link != nil {
			link.Close()
		}
		return nil, nil, err
	}
	return link, welcome, nil
}
