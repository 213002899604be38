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

	"github.com/replagent/replagent/integration/harness"
)

// options are the flags. A zero value leaves the choice to each case.
type options struct {
	cases  []benchCase
	rounds int
	sizes  []size
	span   time.Duration
	only   string
	// cache and profiles are directories.
	cache, profiles string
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
	passed := inScope(ctx, func(s *scope) {
		if opts.profiles != "" {
			enableProfiles(s, opts.profiles)
		}
		printMachine(s)
	})
	for _, c := range opts.cases {
		if ctx.Err() != nil {
			return false
		}
		fmt.Printf("\n## %s: %s\n", c.name, c.about)
		passed = inScope(ctx, func(s *scope) { c.run(&bench{scope: s, name: c.name, opts: opts}) }) && passed
	}
	return passed
}

func parseFlags() options {
	opts := options{cases: cases()}
	flag.Func("cases", "run only the cases of these comma-separated `names`; one that no case has is a prefix", func(list string) (err error) {
		opts.cases, err = chooseCases(strings.Split(list, ","))
		return err
	})
	flag.Func("size", "comma-separated database `sizes`, such as 500MB, or multiples such as 0.1x (default: each case's own)", func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			size, err := parseSize(text)
			if err != nil {
				return err
			}
			opts.sizes = append(opts.sizes, size)
		}
		return nil
	})
	flag.IntVar(&opts.rounds, "rounds", 0, "times to measure each figure (default: each case's own)")
	flag.DurationVar(&opts.span, "span", 0, "length of a round in the cases that run for a time (default: each case's own)")
	flag.StringVar(&opts.only, "only", "", "measure only the contenders whose names contain one of these comma-separated `texts`")
	flag.StringVar(&opts.cache, "cache", "", "keep the source databases in this `directory` from run to run")
	flag.StringVar(&opts.profiles, "profile", "", "write CPU profiles of the agents' last round to this `directory`")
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
		if i := slices.IndexFunc(matches, func(c benchCase) bool { return c.name == prefix }); i >= 0 {
			matches = matches[i : i+1]
		}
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
		fmt.Fprintf(os.Stderr, "  %-27s %s\n", c.name, c.about)
	}
}
