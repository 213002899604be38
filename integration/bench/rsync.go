package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
)

// standInForSSH joins its input and output to a port, with no encryption.
const standInForSSH = `#!/bin/bash
exec 3<>/dev/tcp/127.0.0.1/%s
cat <&0 >&3 &
exec cat <&3
`

// sqliteRsync returns sqlite3_rsync, which copies the pages that differ each time that it is run.
func sqliteRsync(b *bench) (_ replicator, found bool) {
	program, err := exec.LookPath("sqlite3_rsync")
	if err != nil {
		b.Logf("sqlite3_rsync is left out, as it is not on PATH")
		return replicator{}, false
	}
	return replicator{name: "sqlite3_rsync", start: func(p *sqlitePair) {
		p.pause = func() {}
		p.resume = func() { output(p.t, program, p.source.Path, p.replica.Path) }
		if p.network != (network{}) {
			p.resume = func() { rsyncOverNetwork(p, program) }
		}
		p.resume()
	}}, true
}

// rsyncOverNetwork starts the remote end itself, on the connection from the stand-in.
func rsyncOverNetwork(p *sqlitePair, program string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(p.t, err)
	defer listener.Close()
	p.path = p.network.pathTo(p.t, listener.Addr().String())
	_, port, err := net.SplitHostPort(p.path.addr)
	require.NoError(p.t, err)
	ssh := filepath.Join(harness.Dir(p.t), "ssh")
	require.NoError(p.t, os.WriteFile(ssh, fmt.Appendf(nil, standInForSSH, port), 0o700))
	origin := harness.Spawn(p.t, exec.Command(program, "--ssh", ssh, p.source.Path, "localhost:"+p.replica.Path))

	require.NoError(p.t, listener.SetDeadline(time.Now().Add(harness.Patience)))
	conn, err := listener.AcceptTCP()
	require.NoError(p.t, err)
	socket, err := conn.File()
	require.NoError(p.t, errors.Join(err, conn.Close()))
	remote := exec.Command(program, "--replica", filepath.Base(p.source.Path), p.replica.Path)
	remote.Stdin, remote.Stdout = socket, socket
	replica := harness.Spawn(p.t, remote)
	require.NoError(p.t, socket.Close())
	for _, end := range []*harness.Process{replica, origin} {
		result := end.WaitFor(spinLimit)
		require.Zero(p.t, result.Code, result.Stderr)
	}
}
