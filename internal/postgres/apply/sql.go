package apply

import (
	"fmt"
	"strings"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// method is one of the statements that change a table.
type method int

const (
	insert method = iota
	deleteByKey
	moveByKey
	updateByKey
	deleteByValue
	deleteByProbe
)

// variant is a method, and whether it must keep values that the stream left out.
type variant struct {
	method
	kept bool
}

// The statements name every function and operator in full, since an owner's
// run under the application's search path.
const equals = " OPERATOR(pg_catalog.=) "

// builder writes statements in which the table is t, and the arrays are the
// columns of u: f for the flags, c0... for the row, and k0... for its former key.
type builder struct {
	*schema.Table
	kept, asOwner bool
}

func (v variant) statement(t *schema.Table) statement {
	// A search by value needs a fresh plan each time, which the owner's function gives it.
	b := builder{t, v.kept, t.Code || v.method == deleteByValue || v.method == deleteByProbe}
	var s statement
	if b.asOwner {
		s.owner = t.Owner
	}
	switch v.method {
	case insert:
		s.task, s.sql = "insert into", b.insert("SELECT "+b.Each(given)+" FROM "+b.source(len(t.Columns), 0))
	case deleteByKey:
		s.task, s.sql = "delete from", b.delete()
	case moveByKey:
		s.task, s.sql = "update", b.move()
	case updateByKey:
		s.task, s.sql = "update", b.update()
	case deleteByValue, deleteByProbe:
		s.task, s.sql = "delete from", b.deleteTwins(v.method == deleteByProbe)
	}
	s.task += " " + t.String()
	return s
}

func (b builder) array(i int) string {
	if b.asOwner {
		return fmt.Sprintf("$1[%d:%[1]d]", i+1)
	}
	return fmt.Sprintf("$%d::pg_catalog.text[]", i+1)
}

func (b builder) source(columns, keys int) string {
	list := []string{"pg_catalog.unnest(" + b.array(0) + ") AS f"}
	for i := range columns + keys {
		name := fmt.Sprintf("c%d", i)
		if i >= columns {
			name = fmt.Sprintf("k%d", i-columns)
		}
		list = append(list, "pg_catalog.unnest("+b.array(1+i)+") AS "+name)
	}
	return "(SELECT " + strings.Join(list, ", ") + ") u"
}

func flagIs(i int, flag rune) string {
	return fmt.Sprintf("pg_catalog.substr(u.f, %d, 1)%s'%c'::pg_catalog.text", i+1, equals, flag)
}

func stored(_ int, c schema.Column) string { return "t." + server.Ident(c.Name) }

// given is a column of the row, and bare the same without its domains.
func given(i int, c schema.Column) string { return c.Parse(fmt.Sprintf("u.c%d", i)) }

func bare(i int, c schema.Column) string { return fmt.Sprintf("u.c%d::%s::%s", i, c.Carrier, c.Base) }

// value is what an update leaves in a column. A domain's value that stays the
// same is not checked again, as it was not on the primary.
func (b builder) value(i int, c schema.Column) string {
	var cases string
	if b.kept {
		cases = fmt.Sprintf(" WHEN %s THEN %s", flagIs(1+i, flagUnchanged), stored(i, c))
	}
	if c.Type != c.Base {
		cases += fmt.Sprintf(" WHEN pg_catalog.record_image_eq(ROW(%s), ROW(%s)) THEN %s", c.Stored(), bare(i, c), stored(i, c))
	}
	if cases == "" {
		return given(i, c)
	}
	return "CASE" + cases + " ELSE " + given(i, c) + " END"
}

func (b builder) wasKey() string {
	return b.KeyIs(func(i int, _ schema.KeyColumn) string { return fmt.Sprintf("u.k%d", i) })
}

func (b builder) insert(query string) string {
	return "INSERT INTO " + b.Target() + " OVERRIDING SYSTEM VALUE " + query
}

// delete gives the index all keys at once where it can, which spares it a descent for each.
// The flags are named only so that their parameter has a type.
func (b builder) delete() string {
	if k, c := b.Key[0], b.Columns[b.Key[0].Column]; len(b.Key) == 1 && c.Scalar() {
		return fmt.Sprintf("DELETE FROM ONLY %s t WHERE %s %s ANY ((%s)::%s[]::%s[]%s) AND %s IS NOT NULL",
			b.SQL(), c.Stored(), k.Equal, b.array(1), c.Carrier, c.Base, k.Collate, b.array(0))
	}
	return fmt.Sprintf("DELETE FROM ONLY %s t USING %s WHERE %s", b.SQL(), b.source(0, len(b.Key)), b.wasKey())
}

// uncontended is the condition that an update leaves the contended columns as they are.
func (b builder) uncontended() string {
	if len(b.Contended) == 0 {
		return "true"
	}
	var before, after []string
	for _, i := range b.Contended {
		before, after = append(before, stored(i, b.Columns[i])), append(after, b.value(i, b.Columns[i]))
	}
	return fmt.Sprintf("pg_catalog.record_image_eq(ROW(%s), ROW(%s))", strings.Join(before, ", "), strings.Join(after, ", "))
}

// update changes the rows that need not move.
func (b builder) update() string {
	var sets []string
	for i, c := range b.Columns {
		if !c.Always && !b.InKey(i) {
			sets = append(sets, server.Ident(c.Name)+" = "+b.value(i, c))
		}
	}
	source := b.source(len(b.Columns), 0)
	key := b.KeyIs(func(_ int, k schema.KeyColumn) string { return fmt.Sprintf("u.c%d", k.Column) }) + " AND " + b.uncontended()
	if len(sets) == 0 {
		return fmt.Sprintf("SELECT FROM ONLY %s t, %s WHERE %s", b.SQL(), source, key)
	}
	return fmt.Sprintf("UPDATE ONLY %s t SET %s FROM %s WHERE %s", b.SQL(), strings.Join(sets, ", "), source, key)
}

// move deletes the rows whose key or contended columns change, and inserts
// their new versions. Counting them first makes every delete come before any insert.
func (b builder) move() string {
	moves := flagIs(0, flagMoved) + " OR NOT " + b.uncontended()
	returning := b.Each(func(i int, c schema.Column) string { return fmt.Sprintf("%s AS c%d", b.value(i, c), i) })
	return fmt.Sprintf("WITH moved AS (DELETE FROM ONLY %s t USING %s WHERE %s AND (%s) RETURNING %s) %s",
		b.SQL(), b.source(len(b.Columns), len(b.Key)), b.wasKey(), moves, returning,
		b.insert("SELECT * FROM moved WHERE (SELECT pg_catalog.count(*) FROM moved) IS NOT NULL"))
}

// deleteTwins deletes as many of each row as are given. Rows are compared as
// this server prints them, since = may be missing or too loose.
func (b builder) deleteTwins(probe bool) string {
	source, candidates := b.source(len(b.Columns), 0), "true"
	if probe {
		c := b.Columns[b.Probe]
		candidates = fmt.Sprintf("%s%sANY (SELECT u.c%d::%s FROM %s)", c.Stored(), equals, b.Probe, c.Base, source)
	}
	const text = `ROW(%s)::pg_catalog.text COLLATE pg_catalog."C"`
	return fmt.Sprintf(`DELETE FROM ONLY %[1]s t WHERE t.ctid%[2]sANY (ARRAY(
		SELECT id FROM (
		  SELECT id, wanted, pg_catalog.row_number() OVER (PARTITION BY given.line) AS n
		  FROM (SELECT t.ctid AS id, %[3]s AS line FROM ONLY %[1]s t WHERE %[4]s OFFSET 0) found
		  JOIN (SELECT %[5]s AS line, pg_catalog.count(*) AS wanted FROM %[6]s GROUP BY 1) given ON found.line%[2]sgiven.line) twins
		WHERE n OPERATOR(pg_catalog.<=) wanted))`,
		b.SQL(), equals, fmt.Sprintf(text, b.Each(stored)), candidates, fmt.Sprintf(text, b.Each(bare)), source)
}

// truncateBytes is the size from which a table is truncated and not deleted from.
const truncateBytes = 32 << 20

// clearSQL prefers DELETE, which keeps no reader out and shows none an empty
// table too early. TRUNCATE cannot be used where a foreign key points, and
// the readers of a view that is refreshed concurrently expect never to wait.
func clearSQL(t *schema.Table) string {
	if t.View {
		return "DELETE FROM ONLY " + t.SQL()
	}
	return "DO " + server.Literal(fmt.Sprintf(`BEGIN
		IF pg_catalog.pg_table_size(%[1]d::pg_catalog.regclass) OPERATOR(pg_catalog.<) %[2]d::pg_catalog.int8
		  OR EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE confrelid%[3]s%[1]d::pg_catalog.oid) THEN DELETE FROM ONLY %[4]s;
		ELSE TRUNCATE ONLY %[4]s; END IF; END`, t.OID, truncateBytes, equals, t.SQL()))
}
