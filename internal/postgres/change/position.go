package change

import (
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/replication/stream"
)

// AppendPosition encodes a position for a mark.
func AppendPosition(out []byte, p stream.Position) []byte {
	out = codec.AppendBytes(out, string(p.Cluster))
	return codec.AppendUint(codec.AppendUint(codec.AppendUint(out, uint64(p.Epoch)), uint64(p.Offset)), p.Hash)
}

// ReadPosition is the inverse of AppendPosition.
func ReadPosition(r *codec.Reader) stream.Position {
	return stream.Position{
		Cluster: stream.ClusterID(r.Bytes()), Epoch: stream.Epoch(r.Uint()), Offset: stream.Offset(r.Uint()), Hash: r.Uint(),
	}
}
