package capture

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
)

// ledger is kept as the publication's comment, so that it commits with what it
// records and detach needs nothing but the database.
type ledger struct {
	Format  int              `json:"format"`
	Cluster stream.ClusterID `json:"cluster"`
	// Identities has, by table OID, each replica identity that the agent replaced.
	Identities map[uint32]string `json:"identities"`
}

// ErrNotOurs means that the user has a publication with the agent's name.
var ErrNotOurs = errors.New("the publication " + server.Name + " was not made by the agent")

// readLedger returns nil if there is no publication.
func readLedger(ctx context.Context, conn *pgx.Conn) (*ledger, error) {
	comments, err := server.Column[string](ctx, conn,
		`SELECT coalesce(obj_description(oid, 'pg_publication'), '') FROM pg_publication WHERE pubname = $1`, server.Name)
	if err != nil || len(comments) == 0 {
		return nil, err
	}
	l := &ledger{Identities: map[uint32]string{}}
	if json.Unmarshal([]byte(comments[0]), l) != nil || l.Format == 0 || l.Identities == nil {
		return nil, fmt.Errorf("%w: rename or drop it", ErrNotOurs)
	}
	since, err := ddl.Replaced(ctx, conn)
	maps.Copy(l.Identities, since)
	maps.DeleteFunc(l.Identities, func(_ uint32, identity string) bool { return identity == "" })
	return l, errors.Join(err, codec.CheckFormat("the publication's comment", l.Format))
}

// CheckPublication fails if a publication is in the way of the agent's own.
func CheckPublication(ctx context.Context, conn *pgx.Conn) error {
	_, err := readLedger(ctx, conn)
	return err
}

func (l *ledger) statement() string {
	text, _ := json.Marshal(l) // of plain types
	return "COMMENT ON PUBLICATION " + server.Name + " IS " + server.Literal(string(text))
}
