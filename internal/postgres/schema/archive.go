package schema

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/replagent/replagent/internal/postgres/codec"
)

// The minor versions of pg_dump's custom format that are understood: those of
// pg_dump 15, 16, and 17 and 18.
const (
	oldestArchive     = 14
	archiveWithMethod = 15
	archiveWithKind   = 16
	newestArchive     = 16

	sectionPostData = 4
)

// Object is one entry of pg_dump's table of contents.
type Object struct {
	ID int
	// Catalog and OID identify the object on the primary.
	Catalog, OID uint32
	// Kind is pg_dump's word, such as TABLE or FK CONSTRAINT.
	Kind, Namespace, Name, Owner string
	Define, Drop                 string
	AccessMethod                 string
	// Late is set for what is made after the rows are in.
	Late bool
	// Needs lists the IDs of the objects that it depends on.
	Needs []int
	// AsOwner is set if making it may evaluate something that its owner wrote.
	AsOwner bool
	// Rights are what the owner needs for that, besides rights on schemas.
	Rights []Right
	// Halves is set for a key that can also be made in two steps.
	Halves *Halves
}

// Halves make a key as an index, beside the table's others, and then as a constraint.
type Halves struct {
	OID uint32
	// Table is quoted and qualified.
	Table, Index, Constraint string
}

// Right is a privilege on a table, function or foreign server.
type Right struct{ Privilege, Kind, Object string }

// String names the object for an operator.
func (o *Object) String() string {
	if o.Namespace == "" {
		return o.Kind + " " + o.Name
	}
	return o.Kind + " " + o.Namespace + "." + o.Name
}

type archiveReader struct {
	codec.Reader
	intSize uint64
}

// number reads a sign byte and then a magnitude, lowest byte first.
func (r *archiveReader) number() int {
	negative, n := r.Byte() != 0, 0
	for i, b := range r.Take(r.intSize) {
		n |= int(b) << (8 * i)
	}
	if negative {
		return -n
	}
	return n
}

func (r *archiveReader) optionalText() (string, bool) {
	size := r.number()
	if size < 0 || !r.More() {
		return "", false
	}
	return string(r.Take(uint64(size))), true
}

func (r *archiveReader) text() string {
	text, _ := r.optionalText()
	return text
}

func (r *archiveReader) oid() uint32 {
	oid, err := strconv.ParseUint(r.text(), 10, 32)
	if err != nil {
		r.Fail()
	}
	return uint32(oid)
}

// parseArchive reads the table of contents of a dump in the custom format.
// Unlike a script, it keeps each object's statements, owner and dependencies apart.
func parseArchive(data []byte) ([]*Object, error) {
	r := &archiveReader{Reader: codec.NewReader(data)}
	if string(r.Take(5)) != "PGDMP" {
		return nil, errors.New("pg_dump did not write an archive")
	}
	major, minor, _ := r.Byte(), r.Byte(), r.Byte()
	if major != 1 || minor < oldestArchive || minor > newestArchive {
		return nil, fmt.Errorf("pg_dump wrote archive format %d.%d, and this replagent reads 1.%d to 1.%d: "+
			"put the pg_dump of the server's own version first on PATH", major, minor, oldestArchive, newestArchive)
	}
	r.intSize = uint64(r.Byte())
	offsetSize, _ := uint64(r.Byte()), r.Byte()
	if minor >= archiveWithMethod { // of compression
		r.Byte()
	} else {
		r.number()
	}
	for range 7 { // the time
		r.number()
	}
	for range 3 { // the database and two versions
		r.text()
	}
	var objects []*Object
	for left := r.number(); left > 0; left-- {
		objects = append(objects, r.object(minor))
		r.Take(1 + offsetSize) // where its data is
		if r.Err("") != nil {
			break
		}
	}
	return objects, r.Err("pg_dump's archive")
}

func (r *archiveReader) object(minor byte) *Object {
	o := &Object{ID: r.number()}
	r.number() // whether it has data
	o.Catalog, o.OID, o.Name, o.Kind = r.oid(), r.oid(), r.text(), r.text()
	o.Late = r.number() == sectionPostData
	o.Define, o.Drop = r.text(), r.text()
	r.text() // the COPY statement
	o.Namespace = r.text()
	r.text() // the tablespace, which a standby need not have
	o.AccessMethod = r.text()
	if minor >= archiveWithKind {
		r.number()
	}
	o.Owner = r.text()
	r.text() // WITH OIDS
	for {
		text, ok := r.optionalText()
		if !ok {
			return o
		}
		id, err := strconv.Atoi(text)
		if err != nil {
			r.Fail()
		}
		o.Needs = append(o.Needs, id)
	}
}
