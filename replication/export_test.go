package replication

import (
	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/replication/stream"
)

// UseFiles puts the node's folder on another file system.
func (o *Options) UseFiles(files disk.FS) { o.files = files }

// Head returns the end of the node's journal.
func (n *Node) Head() stream.Position { return n.journal.Head().Position }
