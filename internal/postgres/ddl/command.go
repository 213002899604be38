package ddl

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/schema"
)

// Command is what one command did, or what an audit found. Its parts are done in this order.
type Command struct {
	// Cleared names the tables whose rows go first.
	Cleared [][2]text
	Steps   []step
	Objects []*object
	// Refreshed names the materialized views to fill.
	Refreshed []text
	// Filled is the primary's OID of a view whose rows follow, or 0.
	Filled uint32
	// Gone has the addresses of objects that must not exist.
	Gone []json.RawMessage
	// Audit is set if no rows come with it.
	Audit bool
}

// step is a statement that renames or drops.
type step struct {
	SQL text
	// Drops is the address of an object without which the step is skipped.
	Drops json.RawMessage
	// Actor is the role to run it as, if not the agent's.
	Actor text
}

// object is a description. See sql/describe.sql.
type object struct {
	description
	// address is all of it, as it came.
	address string
	// tried has the keys of the facets of text that were made.
	tried map[text]bool
}

type description struct {
	Type, Label, Schema, Owner text
	Names                      []text
	Facets                     []facet
	Roles                      []text
	Rights                     [][3]text
	// Optional is set if a standby need not have it.
	Optional bool
	// Replaced is set for a table: to the replica identity that the agent replaced, or "".
	Replaced *text
}

type facet struct{ Key, Value, Make, Undo, Traits, Actor text }

// The traits of a facet.
const (
	asOwner    = 'o'
	late       = 'l'
	undoneLate = 'u'
	deparsed   = 't'
	needsRows  = 'r'
)

const (
	createKey = "create"
	ownerKey  = "owner"
)

func (f facet) is(trait rune) bool { return strings.ContainsRune(string(f.Traits), trait) }

func find(facets []facet, key text) (facet, bool) {
	if i := slices.IndexFunc(facets, func(f facet) bool { return f.Key == key }); i >= 0 {
		return facets[i], true
	}
	return facet{}, false
}

func (o *object) UnmarshalJSON(data []byte) error {
	o.address, o.tried = string(data), map[text]bool{}
	return json.Unmarshal(data, &o.description)
}

// text is a JSON string in the database's encoding, which need not be UTF-8.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	// Each byte passes through the decoder as the character with its number.
	wide := make([]rune, len(data))
	for i, b := range data {
		wide[i] = rune(b)
	}
	var decoded string
	if err := json.Unmarshal([]byte(string(wide)), &decoded); err != nil {
		return err
	}
	narrow := make([]byte, 0, len(decoded))
	for _, r := range decoded {
		narrow = append(narrow, byte(r))
	}
	*t = text(narrow)
	return nil
}

// Parse decodes the body of a record.
func Parse(body []byte) (*Command, error) {
	var c Command
	if err := json.Unmarshal(body, &c); err != nil || slices.Contains(c.Objects, nil) {
		return nil, fmt.Errorf("a schema change in the journal %w", codec.ErrDamaged)
	}
	return &c, nil
}

// Fills returns the primary's OID of the view whose rows follow a record, or 0.
func Fills(record *change.Record) (uint32, error) {
	if record.Kind != change.Refresh {
		return 0, nil
	}
	c, err := Parse(record.Body)
	if err != nil {
		return 0, err
	}
	return c.Filled, nil
}

// Emptied returns the tables to empty before the command is replayed.
func (c *Command) Emptied() (names []schema.Name) {
	for _, name := range c.Cleared {
		names = append(names, schema.Name{Schema: string(name[0]), Table: string(name[1])})
	}
	return names
}

// Tables returns the tables that it describes, each with the replica identity that the agent replaced, or "".
func (c *Command) Tables() map[schema.Name]string {
	tables := map[schema.Name]string{}
	for _, o := range c.Objects {
		if o.Replaced != nil && len(o.Names) == 2 {
			tables[schema.Name{Schema: string(o.Names[0]), Table: string(o.Names[1])}] = string(*o.Replaced)
		}
	}
	return tables
}
