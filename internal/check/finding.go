package check

// Level says how much a finding matters.
type Level string

// The levels of a finding.
const (
	// OK is a check that passed.
	OK Level = "ok"
	// Note is worth knowing, and does not stop the agent.
	Note Level = "note"
	// Problem stops the agent from running.
	Problem Level = "problem"
)

// SubjectDisk is the subject of findings about free room.
const SubjectDisk = "disk"

// Finding is the result of one check.
type Finding struct {
	Level Level
	// Subject is what was checked, in a word or two.
	Subject string
	// Detail says what was found.
	Detail string
	// Fix is the command or step that mends it.
	Fix string
}
