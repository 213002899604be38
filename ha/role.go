package ha

// Role is what a node does in its cluster.
type Role string

// The roles.
const (
	// RolePrimary takes writes.
	RolePrimary Role = "primary"
	// RoleStandby holds a live, readable replica.
	RoleStandby Role = "standby"
)
