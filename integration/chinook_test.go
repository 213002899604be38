package integration

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

// sale keeps the invoices' totals equal to their lines only as a whole.
const sale = `BEGIN IMMEDIATE;
INSERT INTO Invoice (CustomerId, InvoiceDate, Total) VALUES (1 + abs(random() % 59), datetime(), 0);
INSERT INTO InvoiceLine (InvoiceId, TrackId, UnitPrice, Quantity)
	SELECT (SELECT max(InvoiceId) FROM Invoice), TrackId, UnitPrice, 2 FROM Track LIMIT 5 OFFSET abs(random() % 3000);
UPDATE Invoice SET Total = (SELECT sum(UnitPrice * Quantity) FROM InvoiceLine l WHERE l.InvoiceId = Invoice.InvoiceId)
	WHERE InvoiceId = (SELECT max(InvoiceId) FROM Invoice);
COMMIT`

const audit = `SELECT count(*), sum(round(Total * 100)) - (SELECT sum(round(UnitPrice * 100) * Quantity) FROM InvoiceLine) FROM Invoice`

// migration is a change to the primary, and a question that shows it on the standby.
type migration struct{ name, script, query, want string }

func chinookMigrations() []migration {
	return []migration{
		{"DDL", `BEGIN IMMEDIATE;
			ALTER TABLE Track ADD COLUMN Rating INTEGER NOT NULL DEFAULT 3;
			ALTER TABLE Genre RENAME TO Style;
			CREATE INDEX TrackByComposer ON Track (Composer) WHERE Composer IS NOT NULL;
			CREATE VIEW Rated AS SELECT Name, Rating FROM Track;
			CREATE TABLE Sold (InvoiceId INTEGER PRIMARY KEY) WITHOUT ROWID;
			CREATE TRIGGER Selling AFTER INSERT ON Invoice BEGIN INSERT INTO Sold VALUES (new.InvoiceId); END;
			COMMIT;`,
			"SELECT (SELECT sum(Rating) FROM Rated) || ' ' || (SELECT count(*) FROM Style)", "10509 25"},
		{"FTS5", `BEGIN IMMEDIATE;
			CREATE VIRTUAL TABLE Search USING fts5(Name, Composer);
			INSERT INTO Search (rowid, Name, Composer) SELECT TrackId, Name, Composer FROM Track;
			DELETE FROM Search WHERE rowid > 3000;
			INSERT INTO Search (Search) VALUES ('optimize');
			COMMIT;`,
			"SELECT Name FROM Search WHERE Search MATCH 'balls wall'", "Balls to the Wall"},
		{"blobs", `BEGIN IMMEDIATE;
			CREATE TABLE Cover (AlbumId INTEGER PRIMARY KEY, Image BLOB);
			INSERT INTO Cover SELECT AlbumId, randomblob(10000) FROM Album;
			REPLACE INTO Cover VALUES (1, randomblob(3000000)), (2, x''), (3, zeroblob(500000));
			COMMIT;`,
			"SELECT sum(length(Image)) FROM Cover", "6940000"},
		{"VACUUM", "DELETE FROM Cover WHERE AlbumId > 1; DROP TABLE PlaylistTrack; VACUUM;",
			"SELECT (SELECT count(*) FROM Cover) || ' ' || freelist_count FROM pragma_freelist_count", "1 0"},
		// The columns change places, so a reader with a stale schema fails the audit.
		{"rebuilt table", `BEGIN IMMEDIATE;
			CREATE TABLE Rebuilt (InvoiceLineId INTEGER PRIMARY KEY, Quantity INTEGER, UnitPrice NUMERIC, TrackId INTEGER, InvoiceId INTEGER);
			INSERT INTO Rebuilt SELECT InvoiceLineId, Quantity, UnitPrice, TrackId, InvoiceId FROM InvoiceLine;
			DROP TABLE InvoiceLine;
			ALTER TABLE Rebuilt RENAME TO InvoiceLine;
			CREATE INDEX LineByInvoice ON InvoiceLine (InvoiceId);
			COMMIT;`,
			"SELECT name FROM pragma_table_info('InvoiceLine') WHERE cid = 1", "Quantity"},
	}
}

func TestChinookStaysExactThroughMigrationsUnderWrites(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile(harness.Sample(t, "chinook/Chinook_Sqlite.sql"))
	require.NoError(t, err)
	source, replica := sqlitedb.New(t), sqlitedb.New(t)
	source.Shell("PRAGMA synchronous = OFF;\n" + string(script))

	primary := harness.StartPrimary(t, harness.Options{DB: source.Path})
	writer := source.Open("busy_timeout(60000)", "synchronous(normal)")
	stopSales := repeatInBackground(t, func() error {
		_, err := writer.Exec(sale)
		return err
	})
	standby := harness.StartStandby(t, primary, harness.Options{DB: replica.Path})
	standby.CatchUp()

	// With no busy timeout, this also shows that apply never locks a reader out.
	reader := replica.Open()
	var invoices atomic.Int64
	stopAudits := repeatInBackground(t, func() error { return auditInvoices(reader, &invoices) })
	awaitSales := func() {
		seen := invoices.Load()
		harness.Until(t, "the reader to see new invoices", func() bool { return invoices.Load() > seen+10 })
	}

	for _, m := range chinookMigrations() {
		awaitSales()
		source.Shell(m.script)
		standby.CatchUp()
		var got string
		require.NoError(t, reader.QueryRow(m.query).Scan(&got), m.name)
		require.Equal(t, m.want, got, m.name)
	}
	awaitSales()
	stopSales()
	standby.CatchUp()
	stopAudits()

	sqlitedb.RequireEqual(t, source, replica)
	require.Len(t, standby.Logged("copy started"), 1)
}

func auditInvoices(reader *sql.DB, newest *atomic.Int64) error {
	var invoices int64
	var unaccounted float64
	if err := reader.QueryRow(audit).Scan(&invoices, &unaccounted); err != nil {
		return err
	}
	if before := newest.Swap(invoices); invoices < before || unaccounted != 0 {
		return fmt.Errorf("a reader saw %d invoices after %d, with %v cents unaccounted for", invoices, before, unaccounted)
	}
	return nil
}

// repeatInBackground pauses between steps, since SQLite's locks are not fair.
func repeatInBackground(t *testing.T, step func() error) (stop func()) {
	return harness.Background(t, func(ctx context.Context) error {
		for ctx.Err() == nil {
			began := time.Now()
			if err := step(); err != nil {
				return err
			}
			time.Sleep(min(time.Since(began), 100*time.Millisecond) + time.Millisecond)
		}
		return nil
	})
}
