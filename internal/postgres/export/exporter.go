package export

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/capture"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/transfer"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

const (
	// idleLimit is how long a copy's snapshots outlive its link.
	idleLimit = 10 * time.Minute
	// endLimit replaces it once all is sent, in case the last chunks are lost.
	endLimit = 5 * time.Second
	// ageLimit is when a running copy moves to a new snapshot, to let vacuum work.
	ageLimit = time.Hour
	// maxCopies bounds the copies that hold snapshots. The least recently used gives way.
	maxCopies   = 16
	sweepPeriod = time.Second
)

// sendFunc is how a part's chunks leave.
type sendFunc = func(data []byte, reached copy.Progress) error

// Exporter implements copy.Source.
type Exporter struct {
	db       *server.DB
	capturer *capture.Capturer

	mu      sync.Mutex
	copies  map[string]*running
	history stream.History
}

// running is what is remembered of one copy. All of it can be done without.
type running struct {
	meta      *transfer.Meta
	start     stream.Position
	snapshots *snapshots
	// schema is kept if triggers capture its changes, which the copy can then outlive.
	schema atomic.Pointer[schema.Schema]
	resync resync
	// stale is set once the standby has been told to give the plan up.
	stale atomic.Bool
	// readers and expires are guarded by Exporter.mu.
	readers int
	expires time.Time
}

// New returns an Exporter, which needs Run to be running.
func New(db *server.DB, capturer *capture.Capturer) *Exporter {
	return &Exporter{db: db, capturer: capturer, copies: map[string]*running{}}
}

// Run lets go of what copies no longer need, and of everything when ctx ends.
func (e *Exporter) Run(ctx context.Context) {
	for wake.After(ctx, sweepPeriod) == nil {
		e.sweep(ctx, time.Now())
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.copies {
		c.snapshots.close()
	}
}

func (e *Exporter) sweep(ctx context.Context, now time.Time) {
	var live, dead []*running
	e.mu.Lock()
	var first string
	for id, c := range e.copies {
		if c.readers == 0 && (first == "" || c.expires.Before(e.copies[first].expires)) {
			first = id
		}
	}
	for id, c := range e.copies {
		if c.readers == 0 && (now.After(c.expires) || c.stale.Load() || (id == first && len(e.copies) > maxCopies)) {
			dead = append(dead, c)
			delete(e.copies, id)
		} else {
			live = append(live, c)
		}
	}
	history := e.history
	e.mu.Unlock()

	for _, c := range dead {
		c.snapshots.close()
	}
	if history == nil {
		return
	}
	needed := history.Head().Position
	for _, c := range live {
		c.snapshots.tend(ctx, now)
		if c.start.Offset < needed.Offset {
			needed = c.start
		}
	}
	history.Keep(needed) // for the mend
}

// use returns a copy's state, which then lasts until linger after done is called.
func (e *Exporter) use(plan copy.Plan, linger time.Duration) (c *running, done func(), err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c = e.copies[plan.ID]; c == nil {
		c = &running{start: plan.Start, snapshots: &snapshots{db: e.db}}
		if c.meta, err = transfer.ReadMeta(plan); err != nil {
			return nil, nil, fmt.Errorf("%w: %w", copy.ErrStalePlan, err)
		}
		c.snapshots.admit = func(ctx context.Context) error { return e.admit(ctx, c) }
		e.copies[plan.ID] = c
	}
	c.readers++
	return c, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		c.readers--
		c.expires = time.Now().Add(linger)
	}, nil
}

// schemaOf returns the schema that a copy is of, unless the primary has left it behind.
func (e *Exporter) schemaOf(ctx context.Context, c *running, work *watchdog.Work) (*schema.Schema, stream.History, error) {
	history, baseline, err := e.capturer.Current(ctx, work)
	if err != nil {
		return nil, nil, err
	}
	e.mu.Lock()
	e.history = history
	e.mu.Unlock()
	if kept := c.schema.Load(); kept != nil {
		return kept, history, nil
	}
	if baseline.ID != c.meta.Schema || baseline.Schema == nil || len(baseline.Schema.Tables) != c.meta.Tables {
		return nil, nil, errNewSchema
	}
	c.keep(baseline.Schema)
	return baseline.Schema, history, nil
}

// Read sends the rest of one part.
func (e *Exporter) Read(ctx context.Context, req copy.Request, send sendFunc, work *watchdog.Work) error {
	c, done, err := e.use(req.Cursor.Plan, idleLimit)
	if err != nil {
		return err
	}
	defer done()
	s, history, err := e.schemaOf(ctx, c, work)
	switch {
	case err != nil:
	case req.Part == transfer.SchemaPart:
		err = sendSchema(s, req.Cursor.Parts[req.Part], send)
	case req.Part == c.meta.MendPart():
		err = (&mender{job: job{e, c, s, send, work}, history: history}).run(ctx, req.Cursor)
	case req.Part == c.meta.ComparePart():
		err = job{e, c, s, send, work}.compare(ctx, req)
	default:
		err = job{e, c, s, send, work}.sendRange(ctx, req)
	}
	if err != nil {
		err = e.explain(ctx, c, err, work)
	}
	if errors.Is(err, copy.ErrStalePlan) {
		c.snapshots.close()
		c.stale.Store(true)
	}
	return err
}

// explain turns the failures that no retry can mend into copy.ErrStalePlan.
func (e *Exporter) explain(ctx context.Context, c *running, err error, work *watchdog.Work) error {
	_, drifted := errors.AsType[*schema.DriftError](err)
	if drifted || errors.Is(err, stream.ErrTrimmed) || errors.Is(err, stream.ErrUnknown) || errors.Is(err, codec.ErrDamaged) {
		return fmt.Errorf("%w: %w", copy.ErrStalePlan, err)
	}
	// A statement that names what is no longer there, or reads a view that has been emptied.
	if code := server.Code(err); (strings.HasPrefix(code, "42") || code == "3F000" || code == "55000") && e.capturer.Flush(ctx, work) == nil {
		if stale := e.unchanged(ctx, c, work); stale != nil {
			return stale
		}
	}
	return err
}

// sendSchema goes on where it stopped if the encoding is the same as then,
// which its checksum, the mark, tells.
func sendSchema(s *schema.Schema, from copy.Progress, send sendFunc) error {
	data, err := codec.Marshal(s)
	if err != nil {
		return err
	}
	mark, offset := codec.AppendUint(nil, xxh3.Hash(data)), 0
	if bytes.Equal(mark, from.Mark) && from.Bytes > 0 && from.Bytes < int64(len(data)) {
		offset = int(from.Bytes)
	}
	for ; offset < len(data); offset += copy.ChunkSize {
		end := min(offset+copy.ChunkSize, len(data))
		chunk := append(codec.AppendUint(nil, uint64(offset)), data[offset:end]...)
		if err := send(chunk, copy.Progress{Mark: mark, Bytes: int64(end), Done: end == len(data)}); err != nil {
			return err
		}
	}
	return nil
}

// End returns a position after all that the copy's snapshots saw, and after the
// value of every sequence.
func (e *Exporter) End(ctx context.Context, cursor copy.Cursor, work *watchdog.Work) (stream.Position, error) {
	c, done, err := e.use(cursor.Plan, endLimit)
	if err != nil {
		return stream.Position{}, err
	}
	defer done()
	if err := e.capturer.Conclude(ctx, work); err != nil {
		return stream.Position{}, err
	}
	_, history, err := e.schemaOf(ctx, c, work)
	if err != nil {
		return stream.Position{}, err
	}
	return history.Head().Position, nil
}

// job is one call of Read.
type job struct {
	*Exporter
	copy   *running
	schema *schema.Schema
	send   sendFunc
	work   *watchdog.Work
}
