package main

import (
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/replagent/replagent/integration/sqlitedb"
)

const readableAfter = "readable after, s"

func sqliteCopyCases() []benchCase {
	copyCase := func(name string, shape sqliteShape, size int64, over network, rounds int) benchCase {
		about := over.titled("from starting the processes to a readable replica: " + shape.about)
		return benchCase{name: "sqlite-copy" + name, about: about, run: func(b *bench) {
			for _, size := range b.sizes(size) {
				template := b.filled(shape, size)
				contenders := sqliteContenders(b, template, over, func(p *sqlitePair) []figure {
					return slices.Concat([]figure{{readableAfter, p.took.Seconds()}}, p.path.traffic(), p.used)
				})
				if name == "" {
					contenders = append(contenders, litestreamOnce(b, template))
				}
				b.compare(humanize.Bytes(uint64(template.Size())), rounds, contenders...)
			}
		}}
	}
	orders := sqliteOrders()
	all := []benchCase{
		copyCase("", orders, orders.size, network{}, 3),
		copyCase("-wan", orders, orders.size, wideArea(), 1),
		copyCase("-tiny", orders, smallDatabase, network{}, 5),
		copyCase("-large", orders, 10*orders.size, network{}, 1),
	}
	for _, shape := range sqliteShapes() {
		if shape.fill != nil || shape.pageSize != 0 {
			all = append(all, copyCase("-"+shape.name, shape, shape.size, network{}, 3))
		}
	}
	return all
}

// sqliteContenders returns replagent and the peers that can take part.
// Litestream has no link between its ends to put a network on.
func sqliteContenders(b *bench, template *sqlitedb.DB, over network, measure func(*sqlitePair) []figure) []contender {
	all := []contender{replagent().contender(template, over, measure)}
	if over == (network{}) {
		all = append(all, litestream(b, quickPoll).contender(template, over, measure))
	}
	if rsync, found := sqliteRsync(b); found {
		all = append(all, rsync.contender(template, over, measure))
	}
	return all
}
