package main

import (
	"math/rand/v2"
	"time"
)

// timeCommits makes numbered commits one at a time for a span, and measures
// how long each takes to be seen. The first only warms the way.
func timeCommits(span time.Duration, commit, awaitVisible func(n int)) []figure {
	commit(1)
	awaitVisible(1)
	// Random gaps keep the commits from falling into step with a poll.
	gaps := rand.New(rand.NewPCG(1, 2))
	var latencies []float64
	for n, end := 2, time.Now().Add(span); len(latencies) == 0 || time.Now().Before(end); n++ {
		time.Sleep(time.Duration(gaps.Int64N(int64(2 * quickPoll))))
		commit(n)
		committed := time.Now()
		awaitVisible(n)
		latencies = append(latencies, milliseconds(time.Since(committed)))
	}
	return []figure{
		{"p50, ms", median(latencies)},
		{"p99, ms", quantile(latencies, 0.99)},
		{"commits", float64(len(latencies))},
	}
}
