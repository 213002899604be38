package export

import (
	"encoding/binary"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/transfer"
)

// outbox gathers chunks, so that they can be sent after the transaction that read them.
type outbox struct {
	send  sendFunc
	bytes int64 // of the part so far
	data  []byte
	// begun is where the open chunk starts in data.
	begun  int
	chunks []pending
}

type pending struct {
	end     int
	reached copy.Progress
}

// start opens a chunk.
func (o *outbox) start(op transfer.Op, table int) { o.data = transfer.Header(o.data, op, table) }

// add appends a row to the open chunk, or to a new one, and reports whether that is full.
func (o *outbox) add(table int, row [][]byte) (full bool) {
	if len(o.data) == o.begun {
		o.start(transfer.Rows, table)
	}
	o.data = binary.BigEndian.AppendUint16(o.data, uint16(len(row)))
	for _, value := range row {
		o.data = codec.AppendField(o.data, value)
	}
	return len(o.data)-o.begun >= copy.ChunkSize
}

// cut ends the open chunk, which may be empty.
func (o *outbox) cut(mark []byte, done bool) {
	o.bytes += int64(len(o.data) - o.begun)
	o.begun = len(o.data)
	o.chunks = append(o.chunks, pending{o.begun, copy.Progress{Mark: mark, Bytes: o.bytes, Done: done}})
}

func (o *outbox) full() bool { return len(o.data) >= fullBytes }

// discard forgets all that is gathered.
func (o *outbox) discard() {
	o.bytes -= int64(o.begun)
	o.data, o.begun, o.chunks = o.data[:0], 0, o.chunks[:0]
}

// flush sends the chunks, of which none may be open.
func (o *outbox) flush() error {
	start := 0
	for _, chunk := range o.chunks {
		if err := o.send(o.data[start:chunk.end], chunk.reached); err != nil {
			return err
		}
		start = chunk.end
	}
	if o.data, o.begun, o.chunks = o.data[:0], 0, o.chunks[:0]; cap(o.data) > 2*fullBytes {
		o.data = nil
	}
	return nil
}
