// Package wire carries messages between two agents over one WebSocket.
//
// It splits messages into small checksummed, compressed frames, limits what
// is in flight, and proves the token in both directions before anything else
// is said. It gives no meaning to the messages.
//
// Nothing here has a timeout of its own. Every call ends when the link is
// closed, and closing never waits for the peer.
package wire
