package ha

// Role is what a node does in its cluster.
type Role string

// The roles.
const (
	// RolePrimary takes writes.
	RolePrimary Role = "primary"
	// RoleStandby holds a live, readable replica.
	RoleStandby Role = "standby"
	// RoleElecting has lost its primary, or is on its way to being the next.
	RoleElecting Role = "electing"
	// RoleWitness votes and keeps the journal, and has no database.
	RoleWitness Role = "witness"
)
