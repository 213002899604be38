package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gorilla/websocket"
)

// keptBuffer is the largest message buffer that is kept for the next message.
const keptBuffer = 1 << 20

// Receive returns the next message, whose body is valid until the next call.
// The limit gives the largest body of each kind, and a negative size for a
// kind that the peer must not send.
func (l *Link) Receive(limit func(Kind) int) (Kind, []byte, error) {
	if cap(l.body) > keptBuffer {
		l.body = nil
	}
	l.body = l.body[:0]
	for kind := Kind(0); ; {
		f, err := l.readFrame()
		switch {
		case err != nil:
			return 0, nil, err
		case f.kind == kindReceipt:
			l.window.receipt(time.Now())
			continue
		case kind != 0 && f.kind != kind:
			return 0, nil, fmt.Errorf("%w: a message of kind %d breaks into one of kind %d", ErrBadFrame, f.kind, kind)
		case limit(f.kind) < 0:
			return 0, nil, fmt.Errorf("%w: a message of kind %d has no place here", ErrBadFrame, f.kind)
		case len(l.body)+f.size > limit(f.kind):
			return 0, nil, fmt.Errorf("%w: a message of kind %d is over its limit of %d bytes", ErrBadFrame, f.kind, limit(f.kind))
		}
		kind = f.kind
		if l.onFrame != nil {
			l.onFrame(kind)
		}
		if f.flags&flagReceipt != 0 {
			// If the link has broken, the frames already here are still good,
			// and the read after them fails.
			_ = l.writeFrame(sealFrame(beginFrame(nil, kindReceipt, nil, false), 0))
		}
		if l.body, err = f.appendBody(l.body); err != nil {
			return 0, nil, err
		}
		if f.flags&flagMore == 0 {
			return kind, l.body, nil
		}
	}
}

func (l *Link) readFrame() (frame, error) {
	messageType, r, err := l.ws.NextReader()
	if err == nil && messageType != websocket.BinaryMessage {
		return frame{}, fmt.Errorf("%w: it is text", ErrBadFrame)
	}
	if err == nil {
		l.received, err = readDeclared(r, l.received)
	}
	switch {
	case errors.Is(err, ErrBadFrame):
		return frame{}, err
	case errors.Is(err, websocket.ErrReadLimit):
		return frame{}, fmt.Errorf("%w: it is over the size limit", ErrBadFrame)
	case err != nil:
		return frame{}, closed(err)
	}
	return parseFrame(l.received)
}

// readDeclared reads a frame into buf, and stops once it is longer than its
// header allows. No checksum covers the WebSocket's own length, and one that has
// grown on the way would swallow later messages while their bytes fed the idle guard.
func readDeclared(r io.Reader, buf []byte) ([]byte, error) {
	read, rest := bytes.NewBuffer(buf[:0]), &io.LimitedReader{R: r, N: frameHeaderSize}
	if _, err := read.ReadFrom(rest); err != nil || rest.N > 0 {
		return read.Bytes(), err
	}
	size, err := declaredSize(read.Bytes())
	if err == nil {
		rest.N = int64(size) + checksumSize + 1
		_, err = read.ReadFrom(rest)
	}
	return read.Bytes(), err
}

// closed marks a failure of the connection, and drops the library's wording
// for the usual one, in which the peer simply went away.
func closed(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF) || websocket.IsCloseError(err, websocket.CloseAbnormalClosure):
		return ErrClosed
	}
	return fmt.Errorf("%w: %w", ErrClosed, err)
}
