package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/replagent/replagent/integration/harness"
)

// bench is what a case runs in. As a harness.T it owns what all rounds share.
type bench struct {
	*scope
	opts options
}

// figure is one number from one round. Its name includes the unit.
type figure struct {
	name  string
	value float64
}

// contender is one way to do a case's job. Whatever measure starts with t is
// gone before the next contender's turn.
type contender struct {
	name    string
	measure func(t harness.T) []figure
}

// sizes returns the sizes that the user chose, or else the case's own.
func (b *bench) sizes(own ...int64) []int64 {
	if len(b.opts.sizes) > 0 {
		return b.opts.sizes
	}
	return own
}

// span returns the length of a round that the user chose, or else the case's own.
func (b *bench) span(own time.Duration) time.Duration { return cmp.Or(b.opts.span, own) }

// compare measures the contenders in turns and prints each figure's median,
// its spread, and its ratio to that of the first contender.
func (b *bench) compare(title string, ownRounds int, contenders ...contender) {
	contenders = slices.DeleteFunc(contenders, func(c contender) bool { return !strings.Contains(c.name, b.opts.only) })
	rounds := cmp.Or(b.opts.rounds, ownRounds)
	var names []string
	samples := map[string][][]float64{}
	for round := range rounds {
		for turn := range contenders {
			// Rotating spreads the effect of going first, and of a machine that drifts.
			i := (round + turn) % len(contenders)
			for _, f := range b.measure(contenders[i]) {
				if samples[f.name] == nil {
					names, samples[f.name] = append(names, f.name), make([][]float64, len(contenders))
				}
				samples[f.name][i] = append(samples[f.name][i], f.value)
			}
		}
	}

	fmt.Printf("\n%s; rounds: %d\n", title, rounds)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\t\tmedian\tleast to most\tratio")
	for _, name := range names {
		base := samples[name][0]
		for i, values := range samples[name] {
			if len(values) == 0 {
				continue
			}
			ratio := ""
			if i > 0 && len(base) > 0 && median(base) != 0 {
				ratio = fmt.Sprintf("%.2f", median(values)/median(base))
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s to %s\t%s\n", name, contenders[i].name,
				short(median(values)), short(slices.Min(values)), short(slices.Max(values)), ratio)
		}
	}
	_ = table.Flush()
}

func (b *bench) measure(c contender) (figures []figure) {
	if b.ctx.Err() != nil || !inScope(b.ctx, func(s *scope) { figures = c.measure(s) }) {
		b.Errorf("the round of %s did not finish", c.name)
		b.FailNow()
	}
	return figures
}

// quantile interpolates between the two values nearest to the fraction q.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	rank := q * float64(len(sorted)-1)
	below := int(rank)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (rank-float64(below))*(sorted[above]-sorted[below])
}

func median(values []float64) float64 { return quantile(values, 0.5) }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func megabytes(bytes int64) float64 { return float64(bytes) / 1e6 }

// short keeps three significant digits, and all digits before the point.
func short(value float64) string {
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}
