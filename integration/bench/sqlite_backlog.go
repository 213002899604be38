package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/replagent/replagent/integration/harness"
)

func sqliteBacklogCases() (all []benchCase) {
	for _, shape := range sqliteShapes() {
		about := "keeping up with a load, and catching up on it after the receiver's outage: " + shape.about
		all = append(all, benchCase{name: "sqlite-backlog-" + shape.name, about: about, run: func(b *bench) {
			for _, size := range b.sizes(shape.size) {
				template, load := b.filled(shape, size), shape.load(size)
				b.compare(humanize.Bytes(uint64(template.Size())), 3,
					sqliteContenders(b, template, network{}, func(p *sqlitePair) []figure { return measureBacklog(p, load) })...)
			}
		}})
	}
	return all
}

func measureBacklog(p *sqlitePair, load string) []figure {
	write := func(n int) {
		p.source.Shell(fmt.Sprintf("PRAGMA synchronous = NORMAL; %s UPDATE newest SET n = %d;", load, n))
	}
	flushWrites(p.t)
	wrote := timed(func() { write(1) })
	live := wrote + timed(func() {
		if p.sender == nil {
			p.resume()
		}
		p.awaitAnswer("SELECT n FROM newest", 1)
	})

	p.pause()
	write(2)
	p.awaitIdleSender()
	flushWrites(p.t)
	took, used := p.metered(func() {
		p.resume()
		p.awaitAnswer("SELECT n FROM newest", 2)
	})
	return append([]figure{
		{"load written after, s", wrote.Seconds()},
		{"load visible after, s", live.Seconds()},
		{"caught up after an outage, s", took.Seconds()},
	}, used...)
}

// awaitIdleSender waits until the sender has taken in what was written, which
// Litestream shows in no other way.
func (p *sqlitePair) awaitIdleSender() {
	const glance = 200 * time.Millisecond
	harness.Until(p.t, "the sender to be idle", func() bool {
		if p.sender == nil {
			return true
		}
		before := p.sender.CPUTime()
		time.Sleep(glance)
		return p.sender.CPUTime()-before < glance/5
	})
}
