package main

import (
	"time"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
)

// network is the path between the two hosts. The zero value is loopback.
type network struct {
	name           string
	bytesPerSecond int
	roundTrip      time.Duration
}

func wideArea() network {
	return network{"100 Mbit/s with 40 ms round trips", 100e6 / 8, 40 * time.Millisecond}
}

// titled adds the network to a title.
func (n network) titled(title string) string {
	if n.name == "" {
		return title
	}
	return title + ", over " + n.name
}

// path is a way to one address. All connections on it share its bandwidth.
type path struct {
	addr  string
	proxy *proxy.Proxy
}

func (n network) pathTo(t harness.T, addr string) path {
	if n.name == "" {
		return path{addr: addr}
	}
	p := proxy.Start(t, addr)
	p.Throttle(n.bytesPerSecond)
	p.Delay(n.roundTrip)
	return path{p.Addr(), p}
}

// traffic returns nothing on loopback, where it is not counted.
func (p path) traffic() []figure {
	if p.proxy == nil {
		return nil
	}
	return []figure{{"sent, MB", megabytes(p.proxy.Bytes())}}
}
