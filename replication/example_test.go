package replication_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// This replicates the smallest of databases, one line of text in memory,
// through an engine that uses only the public interfaces.
func Example_engine() {
	ctx, stop := context.WithCancel(context.Background())
	dir := must(os.MkdirTemp("", "example"))
	var nodes sync.WaitGroup
	start := func(opts replication.Options) *replication.Node {
		opts.Kind, opts.Dir = "line", filepath.Join(dir, opts.Name)
		node := must(replication.New(opts))
		nodes.Go(func() { check(node.Run(ctx)) })
		return node
	}

	original, replica := newLine("copied"), newLine("")
	token, listener := replication.NewToken(), must(net.Listen("tcp", "127.0.0.1:0"))
	url := "wss://" + listener.Addr().String()
	start(replication.Options{Name: "a", Engine: original, Token: token, Listener: listener, Advertise: url, TLS: token.ServerTLS()})
	standby := start(replication.Options{Name: "b", Engine: replica, Token: token, Follow: []string{url}, DialTLS: token.ClientTLS})

	check(standby.Wait(ctx))
	fmt.Println(replica.Get())
	check(original.Set("streamed"))
	check(standby.Wait(ctx))
	fmt.Println(replica.Get())

	stop()
	nodes.Wait()
	check(os.RemoveAll(dir))
	// Output:
	// copied
	// streamed
}

// line is the database and its engine. A transaction is the whole new text.
type line struct {
	mu   sync.Mutex
	text string
	// journal is set on a primary while it captures.
	journal stream.Writer
	// holding is what a standby has. A real engine stores it with its data.
	holding replication.Holding
}

func newLine(text string) *line {
	return &line{text: text, holding: replication.Holding{Contents: replication.Empty}}
}

func (l *line) locked(f func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return f()
}

func (l *line) Get() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text
}

func (l *line) Set(text string) error {
	return l.locked(func() error {
		l.text = text
		return l.record()
	})
}

func (l *line) OpenSource(context.Context, stream.ClusterID) (replication.Source, error) {
	return l, nil
}
func (l *line) OpenTarget(context.Context) (replication.Target, error) { return l, nil }
func (l *line) Close() error                                           { return nil }

// The primary's side.

// record adds the text to the journal. The caller holds mu.
func (l *line) record() error {
	if l.journal == nil {
		return nil // Capture records the text when it starts.
	}
	if _, err := io.WriteString(l.journal, l.text); err != nil {
		return err
	}
	_, err := l.journal.Commit([]byte("whole"))
	return err
}

func (l *line) Capture(ctx context.Context, journal stream.Writer, started func(), _ *watchdog.Work) error {
	use := func(journal stream.Writer) error {
		return l.locked(func() error {
			l.journal = journal
			return l.record()
		})
	}
	err := use(journal)
	if err == nil {
		started()
		<-ctx.Done()
	}
	return errors.Join(err, use(nil))
}

// head fails until capture has started, and the core then asks again.
func (l *line) head() (stream.Position, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.journal == nil {
		return stream.Position{}, errors.New("capture is not running")
	}
	return l.journal.Head().Position, nil
}

// Flush has nothing to wait for, since Set writes the journal itself.
func (l *line) Flush(context.Context) error {
	_, err := l.head()
	return err
}

func (l *line) Plan(context.Context, string, *watchdog.Work) (copy.Plan, error) {
	start, err := l.head()
	return copy.Plan{Start: start, Parallel: 1, Parts: []copy.Part{{Name: "text"}}}, err
}

func (l *line) Read(_ context.Context, _ copy.Request, send func([]byte, copy.Progress) error, _ *watchdog.Work) error {
	text := l.Get()
	return send([]byte(text), copy.Progress{Bytes: int64(len(text)), Done: true})
}

func (l *line) End(context.Context, copy.Cursor, *watchdog.Work) (stream.Position, error) {
	return l.head()
}

// The standby's side. With one part, its calls come one at a time.

func (l *line) Recover(context.Context, stream.History, *watchdog.Work) (replication.Holding, error) {
	return l.holding, nil
}

func (l *line) Begin(_ context.Context, plan copy.Plan, _ copy.Reason, _ *watchdog.Work) error {
	l.holding = replication.Holding{Contents: replication.Partial, Cursor: copy.NewCursor(plan)}
	return nil
}

func (l *line) Basis(context.Context, *watchdog.Work) ([]byte, error)                  { return nil, nil }
func (l *line) OpenPart(context.Context, int, *watchdog.Work) (copy.PartWriter, error) { return l, nil }
func (l *line) Write(chunk copy.Chunk) error                                           { return l.Set(string(chunk.Data)) }
func (l *line) SetAside() []replication.SetAside                                       { return nil }

func (l *line) Commit(reached copy.Progress) error {
	l.holding.Cursor.Parts = []copy.Progress{reached}
	return nil
}

// Finish lays over the copy whatever was committed while it ran.
func (l *line) Finish(ctx context.Context, history stream.History, _ stream.Position, work *watchdog.Work) (stream.Position, error) {
	at := l.holding.Cursor.Plan.Start
	since, err := history.Open(at)
	if err != nil {
		return at, err
	}
	defer since.Close()
	l.holding = replication.Holding{Contents: replication.Replica, Position: at}
	err = l.Apply(ctx, since, func(stream.Position) {}, work)
	return l.holding.Position, err
}

func (l *line) Apply(_ context.Context, transactions stream.Reader, applied func(stream.Position), _ *watchdog.Work) error {
	for {
		commit, err := transactions.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		var text []byte
		if err == nil {
			text, err = io.ReadAll(transactions)
		}
		if err == nil {
			err = l.Set(string(text))
		}
		if err != nil {
			return err
		}
		l.holding.Position = commit.Position
		applied(commit.Position)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
