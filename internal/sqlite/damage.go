package sqlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/watchdog"
)

const (
	damageFile = "damage"
	// namedPages is how many damaged pages an error lists.
	namedPages = 10
)

// damage has the pages of a primary's file that no commit made what they are. It is stored, since
// after a restart they could not be told from commits that were missed, and standbys would get them.
type damage map[page.Number]blemish

// blemish is the hash of a page as it was committed, and as it was found. It counts for
// nothing once either has changed.
type blemish struct {
	Committed uint64 `json:"committed"`
	Found     uint64 `json:"found"`
}

func (o Options) damagePath() string { return filepath.Join(o.Dir, damageFile) }

func loadDamage(opts Options) (damage, error) {
	known, err := load[damage](opts.damagePath(), nil)
	if errors.Is(err, fs.ErrNotExist) {
		return damage{}, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the list of damaged pages (delete it to send them to standbys as they are): %w", err)
	}
	return known, nil
}

// noteDamage stores all that an audit has found, and returns the error that says so, or nil if there is none.
func (s *Source) noteDamage(found damage) error {
	path := s.opts.damagePath()
	if len(found) == 0 {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	s.opts.Logger.Error("pages of the primary's file differ from what was committed", "db", s.opts.Path, "pages", len(found))
	return errors.Join(found.complaint(s.opts), store(path, found, nil))
}

func (d damage) complaint(opts Options) error {
	pages := slices.Sorted(maps.Keys(d))
	return fmt.Errorf("the primary's file %s is damaged: %d of its pages, such as %v, are not what was committed, "+
		"and no standby is sent them. Promote a standby, which has them whole, and then repair this node. "+
		"To replicate the file as it is, delete %s and restart the primary's agent",
		opts.Path, len(pages), pages[:min(len(pages), namedPages)], opts.damagePath())
}

// refuse returns the error for a page that a copy cannot read as it was committed. Damage seldom
// comes alone, so unless this is known it has the whole file audited.
func (s *Source) refuse(ctx context.Context, n page.Number, found blemish, work *watchdog.Work) error {
	if known, err := loadDamage(s.opts); err == nil && known[n] == found {
		return known.complaint(s.opts)
	}
	now, err := s.catchUp(ctx, wantHashes)
	if err == nil {
		err = s.audit(ctx, now, work)
	}
	return cmp.Or(err, fmt.Errorf("page %d of %s differed from its hash each time it was read", n, s.opts.Path))
}
