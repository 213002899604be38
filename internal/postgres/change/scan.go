package change

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/replagent/replagent/replication/stream"
)

// Scan calls fn for every record after one position and up to another. It also
// gives the position before the record's journal transaction, and how many
// records of that transaction have been read, this one included.
func Scan(ctx context.Context, history stream.History, after, upTo stream.Position,
	fn func(record *Record, before stream.Position, count uint64) error,
) error {
	transactions, err := history.Open(after)
	if err != nil {
		return fmt.Errorf("read the journal after %s: %w", after, err)
	}
	defer transactions.Close()
	records := NewReader()
	for after.Offset < upTo.Offset {
		commit, err := transactions.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("the journal ends at %s, before %s", after, upTo)
		} else if err != nil {
			return err
		}
		var count uint64
		err = records.Each(transactions, func(record *Record) error {
			if count++; ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return fn(record, after, count)
		})
		if err != nil {
			return err
		}
		after = commit.Position
	}
	return nil
}
