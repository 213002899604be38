package cluster

import "github.com/replagent/replagent/integration/proxy"

// route is the connections that one node opens to another.
type route struct{ from, to *Node }

func (c *Cluster) connect(added *Node) {
	for _, other := range c.Nodes {
		c.addLink(added, other)
		if other != added {
			c.addLink(other, added)
		}
	}
}

func (c *Cluster) addLink(from, to *Node) {
	link := proxy.Start(c.t, to.Addr)
	from.gateway.Route(to.address(), link)
	c.links[route{from, to}] = link
}

// Link returns the proxy of the connections that one node opens to another.
func (c *Cluster) Link(from, to *Node) *proxy.Proxy { return c.links[route{from, to}] }

// Block keeps back all that one node sends to another, whichever of them dialed.
func (c *Cluster) Block(from, to *Node) {
	c.Link(from, to).HoldUpstream(true)
	c.Link(to, from).HoldDownstream(true)
}

// Isolate blocks both directions between a node and every other. Its database
// and its health checks stay within reach.
func (c *Cluster) Isolate(n *Node) {
	for _, other := range c.Others(n) {
		c.Block(n, other)
		c.Block(other, n)
	}
}

// Heal undoes every block. What was kept back arrives late, as it does over TCP.
func (c *Cluster) Heal() {
	for _, link := range c.links {
		link.HoldUpstream(false)
		link.HoldDownstream(false)
	}
}
