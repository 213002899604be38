package copy_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// words is a source with one part, and a word in each chunk.
type words []string

func (w words) Plan(_ context.Context, id string, _ *watchdog.Work) (copy.Plan, error) {
	return copy.Plan{ID: id, Start: stream.Position{Epoch: 1}, Parallel: 1, Parts: []copy.Part{{Name: "words", Size: int64(len(w))}}}, nil
}

func (w words) Read(_ context.Context, req copy.Request, send func([]byte, copy.Progress) error, _ *watchdog.Work) error {
	for i := int(req.Cursor.Parts[req.Part].Bytes); i < len(w); i++ {
		if err := send([]byte(w[i]), copy.Progress{Bytes: int64(i + 1), Done: i+1 == len(w)}); err != nil {
			return err
		}
	}
	return nil
}

func (words) End(_ context.Context, cursor copy.Cursor, _ *watchdog.Work) (stream.Position, error) {
	return cursor.Plan.Start, nil
}

// Over a link that breaks after every two chunks, each attempt goes on from the cursor.
func ExampleSend() {
	ctx, source := context.Background(), words{"no", "chunk", "is", "sent", "twice"}
	var work watchdog.Work
	plan, _ := source.Plan(ctx, "example", &work)

	for cursor := copy.NewCursor(plan); !cursor.Done(); {
		var received []string
		_, err := copy.Send(ctx, source, cursor.Clone(), nil, func(chunk copy.Chunk) error {
			if len(received) == 2 {
				return errors.New("the link broke")
			}
			received, cursor.Parts[chunk.Part] = append(received, string(chunk.Data)), chunk.Reached
			return nil
		}, &work)
		fmt.Println(received, err)
	}
	// Output:
	// [no chunk] copy words: the link broke
	// [is sent] copy words: the link broke
	// [twice] <nil>
}
