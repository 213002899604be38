package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/replagent/replagent/internal/terminal"
)

// table aligns rows of cells, any of which may come from a peer.
type table struct{ *tabwriter.Writer }

func newTable(out io.Writer) table { return table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = terminal.Clean(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

// field adds a row unless its value is empty.
func (t table) field(name, value string) {
	if value != "" {
		t.row(name, value)
	}
}
