package verify

// Report is the result of a comparison.
type Report struct {
	Equal bool `json:"equal"`
	// Position is where both sides were compared.
	Position string `json:"position"`
	// Subjects counts what was compared.
	Subjects    int          `json:"subjects"`
	Differences []Difference `json:"differences"`
	// Skipped names the Optional subjects that were not compared.
	Skipped []string `json:"skipped,omitempty"`
	// Repaired is what an earlier comparison found, and a repair then replaced.
	Repaired []Difference `json:"repaired,omitempty"`
}

// Difference is a subject that is not the same on both sides.
type Difference struct {
	Subject string `json:"subject"`
	Kind    Kind   `json:"kind"`
	// Keys lists the items that differ, when the subject is on both sides.
	Keys []Key `json:"keys"`
	// More is set when there are too many to list them all.
	More bool `json:"more"`
}

// Key is an item that differs.
type Key struct {
	Key  string `json:"key"`
	Kind Kind   `json:"kind"`
}

// Kind is how the standby differs from the primary.
type Kind string

// The kinds of difference.
const (
	Missing Kind = "missing"
	Extra   Kind = "extra"
	Changed Kind = "changed"
)
