package main

import "github.com/dustin/go-humanize"

const readableAfter = "readable after, s"

func sqliteCopyCase() benchCase {
	return benchCase{name: "sqlite-copy", about: "from starting the processes to a readable replica", run: func(b *bench) {
		measure := func(p *sqlitePair) []figure {
			return []figure{
				{readableAfter, p.took.Seconds()},
				{"processor time of both, s", (p.sender.CPUTime() + p.receiver.CPUTime()).Seconds()},
			}
		}
		for _, size := range b.sizes(500e6) {
			template := filled(b, size)
			b.compare(humanize.Bytes(uint64(template.Size())), 3,
				replagent().contender(template, measure),
				litestream(b, quickPoll).contender(template, measure),
				litestreamOnce(b, template))
		}
	}}
}
