package schema

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
)

// The foreign keys that point at rows which a standby will not have.
const danglingQuery = `
	SELECT oid FROM pg_constraint WHERE contype = 'f'
	  AND (confrelid = ANY ($1) OR EXISTS (SELECT FROM pg_partition_tree(confrelid) WHERE relid = ANY ($1)))`

// The tables of extensions, but for those whose rows are replicated.
const extensionTablesQuery = `SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e' AND objid <> ALL ($1)`

// prune removes the tables that the filter leaves out and all that depends on
// them. One that a chosen table is built on stays, and will be empty.
func (s *Schema) prune(ctx context.Context, conn *pgx.Conn, tables []*Table, filter Filter) error {
	empty, err := server.Column[uint32](ctx, conn, extensionTablesQuery, OIDs(s.Tables))
	if err != nil {
		return err
	}
	chosen := map[Name]bool{}
	for _, t := range tables {
		allowed := filter.Allows(t.Lineage()...)
		if !allowed {
			empty = append(empty, t.OID)
		}
		for _, name := range t.Lineage() {
			chosen[name] = chosen[name] || allowed
		}
	}
	dangling, err := server.Column[uint32](ctx, conn, danglingQuery, empty)
	if err != nil {
		return err
	}
	s.Objects = pruned(s.Objects, dangling, func(o *Object) bool {
		name := Name{o.Namespace, o.Name}
		allowed, known := chosen[name]
		return allowed || (!known && filter.Allows(name))
	})
	views := map[uint32]bool{}
	for _, o := range s.Objects {
		views[o.OID] = views[o.OID] || o.Kind == "MATERIALIZED VIEW"
	}
	s.Tables = slices.DeleteFunc(s.Tables, func(t *Table) bool { return t.View && !t.Member && !views[t.OID] })
	return nil
}

func pruned(objects []*Object, dangling []uint32, chosen func(table *Object) bool) []*Object {
	byID, needed, gone := map[int]*Object{}, map[int]bool{}, map[int]bool{}
	for _, o := range objects {
		byID[o.ID] = o
	}
	var need func(id int)
	need = func(id int) {
		if o := byID[id]; o != nil && !needed[id] {
			needed[id] = true
			for _, other := range o.Needs {
				need(other)
			}
		}
	}
	isChosen := func(id int) bool { return byID[id] != nil && byID[id].Kind == "TABLE" && chosen(byID[id]) }
	for _, o := range objects {
		if isChosen(o.ID) || (o.Kind == "DEFAULT" && slices.ContainsFunc(o.Needs, isChosen)) {
			need(o.ID)
		}
	}
	for _, o := range objects {
		switch o.Kind {
		case "ENCODING", "STDSTRINGS", "SEARCHPATH", "DATABASE", "DATABASE PROPERTIES":
			gone[o.ID] = true // about the dump or the database as a whole
		case "TABLE":
			gone[o.ID] = !needed[o.ID]
		case "FK CONSTRAINT":
			gone[o.ID] = slices.Contains(dangling, o.OID)
		}
	}
	Cascade(objects, gone)
	return slices.DeleteFunc(objects, func(o *Object) bool { return gone[o.ID] })
}

// Cascade adds to gone, a set of IDs, every object that depends on one in it.
func Cascade(objects []*Object, gone map[int]bool) {
	// An object nearly always follows what it needs, so this takes two rounds.
	for more := true; more; {
		more = false
		for _, o := range objects {
			if !gone[o.ID] && slices.ContainsFunc(o.Needs, func(id int) bool { return gone[id] }) {
				gone[o.ID], more = true, true
			}
		}
	}
}
