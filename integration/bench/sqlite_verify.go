package main

import (
	"bytes"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"
)

func sqliteVerifyCase() benchCase {
	return benchCase{name: "sqlite-verify", about: "verify, and the repair of 100 scattered pages", run: func(b *bench) {
		for _, size := range b.sizes(sqliteOrders().size) {
			template := b.filled(sqliteOrders(), size)
			contenders := []contender{replagent().contender(template, network{}, measureRepair)}
			if rsync, found := sqliteRsync(b); found {
				contenders = append(contenders, rsync.contender(template, network{}, measureRepair))
			}
			b.compare(humanize.Bytes(uint64(template.Size())), 3, contenders...)
		}
	}}
}

func measureRepair(p *sqlitePair) []figure {
	run := func(args ...string) {
		if p.standby != nil {
			timeCommand(p.t, p.standby, args...)
		} else {
			p.resume() // it compares and repairs in one
		}
	}
	flushWrites(p.t)
	verified := timed(func() { run("verify") })
	damage(p)
	flushWrites(p.t)
	repaired, used := p.metered(func() { run("verify", "--repair") })
	return append([]figure{{"verify, s", verified.Seconds()}, {"repair, s", repaired.Seconds()}}, used...)
}

// damage changes pages as a bad disk would, which leaves the file's time as it was.
func damage(p *sqlitePair) {
	const pages, pageSize = 100, 4096
	file, err := os.OpenFile(p.replica.Path, os.O_RDWR, 0)
	require.NoError(p.t, err)
	defer file.Close()
	info, err := file.Stat()
	require.NoError(p.t, err)
	for n := range int64(pages) {
		_, err := file.WriteAt(bytes.Repeat([]byte{0xa5}, 16), (n+1)*(info.Size()/pageSize-1)/pages*pageSize+pageSize/2)
		require.NoError(p.t, err)
	}
	require.NoError(p.t, os.Chtimes(file.Name(), info.ModTime(), info.ModTime()))
}

func sqliteRestartCase() benchCase {
	return benchCase{name: "sqlite-restart", about: "stopping an end, starting it until a commit is visible, and asking for the status", run: func(b *bench) {
		for _, size := range b.sizes(sqliteOrders().size) {
			template := b.filled(sqliteOrders(), size)
			b.compare(humanize.Bytes(uint64(template.Size())), 3,
				replagent().contender(template, network{}, measureSQLiteRestart),
				litestream(b, quickPoll).contender(template, network{}, measureSQLiteRestart))
		}
	}}
}

func measureSQLiteRestart(p *sqlitePair) (figures []figure) {
	restart := func(end string, n int, stop, start func()) {
		flushWrites(p.t)
		stopped := timed(stop)
		p.source.Shell("UPDATE newest SET n = n + 1;")
		started := timed(func() {
			start()
			p.awaitAnswer("SELECT n FROM newest", int64(n))
		})
		figures = append(figures, figure{"stop the " + end + ", ms", milliseconds(stopped)}, figure{"start the " + end + ", ms", milliseconds(started)})
	}
	restart("receiver", 1, func() { terminate(p.receiver) }, p.startReceiver)
	restart("sender", 2, func() { terminate(p.sender) }, p.startSender)
	return append(figures, figure{"status, ms", milliseconds(timed(p.status))})
}
