package postgres_test

import (
	"database/sql"
	"os"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"
)

func TestGooseMigratesALivePrimaryUpAndDown(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate("CREATE TABLE visits(n int);")
	db, err := sql.Open("pgx", p.source.URL())
	require.NoError(t, err)
	defer db.Close()
	migrator, err := goose.NewProvider(goose.DialectPostgres, db, os.DirFS("testdata/goose"))
	require.NoError(t, err)

	for _, migrate := range []func() ([]*goose.MigrationResult, error){
		func() ([]*goose.MigrationResult, error) { return migrator.Up(t.Context()) },
		func() ([]*goose.MigrationResult, error) { return migrator.DownTo(t.Context(), 1) },
		func() ([]*goose.MigrationResult, error) { return migrator.Up(t.Context()) },
	} {
		writes := startLoad(t, p.source, "INSERT INTO visits VALUES (:n)")
		writes.await(5)
		applied, err := migrate()
		require.NoError(t, err)
		require.NotEmpty(t, applied)
		writes.stop()
		p.requireSame()
	}
	p.requireOneCopy()
}
