package postgres_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/cluster"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

// The id has no unique index, so that a value used twice is found and not refused.
const ledgerTable = `CREATE TABLE ledger(token text PRIMARY KEY, id bigserial);`

// ledger writes to every node all the time, whatever its role, and records each acknowledgement.
type ledger struct {
	g    *group
	stop func()

	mu sync.Mutex
	// rows are the acknowledged ones, as "token|id".
	rows   []string
	count  map[*cluster.Node]int
	newest string
	// blind are those that did not see the row that was the newest when they began.
	// Two nodes that acknowledge at once cannot help that.
	blind []string
}

func (g *group) startLedger() *ledger {
	l := &ledger{g: g, count: map[*cluster.Node]int{}}
	l.stop = harness.Background(g.t, func(ctx context.Context) error {
		var writers sync.WaitGroup
		for n, db := range g.db {
			for i, begin := range []string{"BEGIN", "BEGIN READ WRITE"} {
				writers.Go(func() { l.write(ctx, n, db, fmt.Sprint(n.Name, i), begin) })
			}
		}
		writers.Wait()
		return nil
	})
	return l
}

func (l *ledger) write(ctx context.Context, n *cluster.Node, db pgtest.Database, name, begin string) {
	for turn := 0; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		conn, err := pgconn.Connect(ctx, db.URL())
		if err != nil {
			continue
		}
		for ; !conn.IsClosed() && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			turn++
			if l.commit(ctx, n, conn, fmt.Sprint(name, "-", turn), begin) != nil {
				_ = conn.Exec(ctx, "ROLLBACK").Close() // a lost connection ends the loop
			}
		}
		_ = conn.Close(ctx)
	}
}

func (l *ledger) commit(ctx context.Context, n *cluster.Node, conn *pgconn.PgConn, token, begin string) error {
	l.mu.Lock()
	newest := l.newest
	l.mu.Unlock()
	results, err := conn.Exec(ctx, fmt.Sprintf(
		"%s; INSERT INTO ledger VALUES ('%s') RETURNING id, EXISTS (SELECT FROM ledger WHERE token = '%s'); COMMIT", begin, token, newest)).ReadAll()
	if err != nil {
		return err
	}
	row := results[1].Rows[0]
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rows, l.newest = append(l.rows, token+"|"+string(row[0])), token
	l.count[n]++
	if newest != "" && string(row[1]) != "t" {
		l.blind = append(l.blind, token+" missed "+newest)
	}
	return nil
}

// await returns one of some nodes once it has acknowledged more commits.
func (l *ledger) await(nodes ...*cluster.Node) (writable *cluster.Node) {
	counts := func() (all []int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, n := range nodes {
			all = append(all, l.count[n])
		}
		return all
	}
	before := counts()
	harness.Until(l.g.t, "acknowledged commits", func() bool {
		for i, now := range counts() {
			if now >= before[i]+10 {
				writable = nodes[i]
			}
		}
		return writable != nil
	})
	return writable
}

// requireKept stops the writers, and finds each acknowledged row on every node.
func (l *ledger) requireKept() {
	g, t := l.g, l.g.t
	t.Helper()
	l.stop()
	primary := g.AwaitArmed()
	stored := strings.Split(g.db[primary].Query(t, "SELECT token, id FROM ledger"), "\n")
	slices.Sort(stored)
	lost := slices.DeleteFunc(slices.Clone(l.rows), func(row string) bool { _, found := slices.BinarySearch(stored, row); return found })
	require.Empty(t, lost, "acknowledged commits that are lost")
	require.Empty(t, l.blind, "two nodes acknowledged at once")
	require.Empty(t, g.db[primary].Query(t, "SELECT id FROM ledger GROUP BY id HAVING count(*) > 1"), "sequence values used twice")
	for n, db := range g.db {
		if n != primary {
			g.awaitStandby(n)
			pgtest.RequireSameRows(t, g.db[primary], db)
		}
	}
	t.Logf("%d commits were acknowledged, up to epoch %d", len(l.rows), primary.Status().Epoch)
}
