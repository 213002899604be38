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
	name string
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
	name string
	// base asks for ratios to this contender, beside those to the first.
	base    bool
	measure func(t harness.T) []figure
}

// wants reports whether the user's -only lets a contender run.
func (b *bench) wants(name string) bool {
	return slices.ContainsFunc(strings.Split(b.opts.only, ","), func(text string) bool { return strings.Contains(name, text) })
}

// span returns the length of a round that the user chose, or else the case's own.
func (b *bench) span(own time.Duration) time.Duration { return cmp.Or(b.opts.span, own) }

// compare measures the contenders in turns and prints each figure's median,
// its spread, and its ratio to that of the first contender.
func (b *bench) compare(title string, ownRounds int, contenders ...contender) {
	contenders = slices.DeleteFunc(contenders, func(c contender) bool { return !b.wants(c.name) })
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
		for i, values := range samples[name] {
			if len(values) == 0 {
				continue
			}
			var ratios []string
			for j, base := range contenders[:i] {
				if r := ratio(values, samples[name][j]); r != "" && j == 0 {
					ratios = append(ratios, r)
				} else if r != "" && base.base {
					ratios = append(ratios, r+" to "+base.name)
				}
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s to %s\t%s\n", name, contenders[i].name,
				short(median(values)), short(slices.Min(values)), short(slices.Max(values)), strings.Join(ratios, "; "))
		}
	}
	_ = table.Flush()
}

// ratio gives the median and the spread of the ratios within each round, or nothing where there is none.
func ratio(values, base []float64) string {
	if len(base) != len(values) || slices.Contains(base, 0) {
		return ""
	}
	ratios := make([]float64, len(values))
	for round := range ratios {
		ratios[round] = values[round] / base[round]
	}
	if len(ratios) == 1 {
		return fmt.Sprintf("%.2f", ratios[0])
	}
	return fmt.Sprintf("%.2f (%.2f to %.2f)", median(ratios), slices.Min(ratios), slices.Max(ratios))
}

func (b *bench) measure(c contender) (figures []figure) {
	if b.ctx.Err() != nil || !inScope(b.profiling(c), func(s *scope) { figures = c.measure(s) }) {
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
	if value < 1e-9 {
		return "0"
	}
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}
