package sqlite

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/replication/verify"
	"github.com/replagent/replagent/watchdog"
)

// pagesSubject is the one subject of a comparison: the schema is in pages too.
const pagesSubject = "pages"

// comparison is a database at one position, as a verify.View. Page n is in
// bucket n mod the number of buckets.
type comparison struct {
	at point
	// hash reads the pages as they are stored. It is called at most once.
	hash    func(context.Context, *watchdog.Work) (*page.Table, error)
	release func() error
	table   *page.Table
}

func (c *comparison) Position() stream.Position { return c.at.Position }

func (c *comparison) Subjects(context.Context) ([]verify.Subject, error) {
	return []verify.Subject{{Name: pagesSubject, Items: int64(c.at.State.Pages)}}, nil
}

func (c *comparison) Sums(ctx context.Context, subject string, n int, work *watchdog.Work) ([]uint64, error) {
	if err := c.load(ctx, subject, work); err != nil {
		return nil, err
	}
	sums := make([]uint64, n)
	for i := range c.table.Pages() {
		sums[int(i+1)%n] += c.itemHash(i + 1)
	}
	return sums, nil
}

func (c *comparison) Items(ctx context.Context, subject string, n int, buckets []int, yield func(verify.Item) error,
	work *watchdog.Work,
) error {
	if err := c.load(ctx, subject, work); err != nil {
		return err
	}
	for _, bucket := range buckets {
		for number := bucket; number <= int(c.table.Pages()); number += n {
			if number == 0 {
				continue
			}
			if err := yield(verify.Item{Key: strconv.Itoa(number), Hash: c.itemHash(page.Number(number))}); err != nil {
				return err
			}
		}
	}
	return nil
}

// itemHash adds the number, so that a page of zeros counts too.
func (c *comparison) itemHash(n page.Number) uint64 { return c.table.Fold(n, 1) + uint64(n) }

func (c *comparison) load(ctx context.Context, subject string, work *watchdog.Work) error {
	if subject != pagesSubject {
		return fmt.Errorf("a SQLite database has no subject %q", subject)
	}
	if c.table != nil {
		return nil
	}
	hash := c.hash
	if hash == nil {
		return errors.New("the pages could not be read")
	}
	c.hash = nil
	table, err := hash(ctx, work)
	if err := errors.Join(err, c.Close()); err != nil {
		return err
	}
	c.table = table
	return nil
}

// Close lets go of the database. The hashes stay.
func (c *comparison) Close() error {
	release := c.release
	if c.release = nil; release == nil {
		return nil
	}
	return release()
}
