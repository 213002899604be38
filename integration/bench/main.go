package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/replagent/replagent/integration/harness"
)

// options are the flags. A zero value leaves the choice to each case.
type options struct {
	cases  []benchCase
	rounds int
	sizes  []int64
	span   time.Duration
	only   string
}

func main() {
	opts := parseFlags()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	passed := run(ctx, opts)
	stop()
	harness.RemoveBinaries()
	if !passed {
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options) bool {
	passed := inScope(ctx, func(s *scope) { printMachine(s) })
	for _, c := range opts.cases {
		if ctx.Err() != nil {
			return false
		}
		fmt.Printf("\n## %s: %s\n", c.name, c.about)
		passed = inScope(ctx, func(s *scope) { c.run(&bench{scope: s, opts: opts}) }) && passed
	}
	return passed
}

func parseFlags() options {
	opts := options{cases: cases()}
	flag.Func("cases", "run only the cases whose names begin with one of these comma-separated `prefixes`", func(list string) (err error) {
		opts.cases, err = chooseCases(strings.Split(list, ","))
		return err
	})
	flag.Func("size", "comma-separated database `sizes`, such as 500MB (default: each case's own)", func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			size, err := humanize.ParseBytes(text)
			if err != nil {
				return err
			}
			opts.sizes = append(opts.sizes, int64(size))
		}
		return nil
	})
	flag.IntVar(&opts.rounds, "rounds", 0, "times to measure each figure (default: each case's own)")
	flag.DurationVar(&opts.span, "span", 0, "length of a round in the cases that run for a time (default: each case's own)")
	flag.StringVar(&opts.only, "only", "", "measure only the contenders whose names contain this `text`")
	flag.Usage = usage
	flag.Parse()
	if flag.NArg() > 0 || opts.rounds < 0 || opts.span < 0 {
		usage()
		os.Exit(2)
	}
	return opts
}

func chooseCases(prefixes []string) ([]benchCase, error) {
	var chosen []benchCase
	for _, prefix := range prefixes {
		matches := slices.DeleteFunc(cases(), func(c benchCase) bool { return !strings.HasPrefix(c.name, prefix) })
		if len(matches) == 0 {
			return nil, fmt.Errorf("no case begins with %q", prefix)
		}
		chosen = append(chosen, matches...)
	}
	return chosen, nil
}

func usage() {
	fmt.Fprintln(os.Stderr, "Usage: go run ./integration/bench [flags]")
	flag.PrintDefaults()
	fmt.Fprintln(os.Stderr, "\nCases:")
	for _, c := range cases() {
		fmt.Fprintf(os.Stderr, "  %-18s %s\n", c.name, c.about)
	}
}
