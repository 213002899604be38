package pgtest_test

import (
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/pgtest"
)

func TestEachVersionKeepsCommitsThroughACrash(t *testing.T) {
	for version := pgtest.OldestVersion; version <= pgtest.NewestVersion; version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			t.Parallel()
			server := pgtest.Start(t, pgtest.Options{Version: version})
			db := server.CreateDatabase(t)
			db.Exec(t, "CREATE TABLE t AS SELECT 1 a, NULL b, 'x' c")

			server.Crash(t)
			server.Start(t)

			require.Contains(t, server.Log(), "automatic recovery in progress")
			require.Equal(t, "1||x", db.Query(t, "TABLE t"))
			require.Equal(t, fmt.Sprint(version), db.Query(t, "SELECT current_setting('server_version_num')::int / 10000"))
		})
	}
}

func TestServersDifferInIdentityAndLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	var pool pgtest.Pool
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	a, b := pool.Server(t, "a", pgtest.Options{}), pool.Server(t, "b", pgtest.Options{})
	require.Same(t, a, pool.Server(t, "a", pgtest.Options{}))
	const identity = "SELECT system_identifier FROM pg_control_system()"
	require.NotEqual(t, a.Admin().Query(t, identity), b.Admin().Query(t, identity))

	require.NoError(t, pool.Close())

	require.NoDirExists(t, a.Dir)
	listener, err := net.Listen("tcp", a.Addr())
	require.NoError(t, err)
	require.NoError(t, listener.Close())
}

func TestResetWALMovesTheTransactionEpoch(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, pgtest.Options{})
	server.Stop(t)
	server.ResetWAL(t, "--epoch=3")
	server.Start(t)
	require.Equal(t, "3", server.Admin().Query(t, "SELECT pg_current_xact_id()::text::bigint >> 32"))
}

func TestDigestsSeeTwinsAndNullsButNotOrder(t *testing.T) {
	t.Parallel()
	db := pgtest.Start(t, pgtest.Options{}).Admin()
	db.Script(t, `
		CREATE TABLE original AS VALUES ('a'), ('a'), ('b'), (NULL);
		CREATE TABLE shuffled AS VALUES (NULL), ('b'), ('a'), ('a');
		CREATE TABLE twins AS VALUES ('a'), ('b'), ('b'), (NULL);
		CREATE TABLE blank AS VALUES ('a'), ('a'), ('b'), ('');`)
	digests := db.Digests(t)
	require.Len(t, digests, 4)
	require.Equal(t, digests["public.original"], digests["public.shuffled"])
	require.NotEqual(t, digests["public.original"], digests["public.twins"])
	require.NotEqual(t, digests["public.original"], digests["public.blank"])
	require.NotContains(t, db.SchemaDump(t), "restrict", "the key that differs in each dump")
}
