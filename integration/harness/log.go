package harness

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// Record is one line of an agent's log.
type Record map[string]json.RawMessage

// Text returns a value as text, and "" if the key is absent.
func (r Record) Text(key string) string {
	var text string
	if json.Unmarshal(r[key], &text) != nil {
		return string(r[key])
	}
	return text
}

// Int returns a value as a number, and -1 if it is absent or not one.
func (r Record) Int(key string) int64 {
	n, err := strconv.ParseInt(r.Text(key), 10, 64)
	if err != nil {
		return -1
	}
	return n
}

// Time returns when the line was logged.
func (r Record) Time() time.Time {
	logged, _ := time.Parse(time.RFC3339Nano, r.Text("time")) // the agent writes no other form
	return logged
}

// Log returns all that the agent has logged, through all of its starts.
func (a *Agent) Log() string {
	var log strings.Builder
	for _, run := range a.runs {
		log.WriteString(run.Stderr())
	}
	return log.String()
}

// Logged returns the records with a message, through all of the agent's starts.
func (a *Agent) Logged(message string) []Record {
	var records []Record
	for line := range strings.Lines(a.Log()) {
		var record Record
		if strings.Contains(line, message) && json.Unmarshal([]byte(line), &record) == nil && record.Text("msg") == message {
			records = append(records, record)
		}
	}
	return records
}

// AwaitLogged waits until a message has been logged n times, and returns the last of those.
func (a *Agent) AwaitLogged(message string, n int) Record {
	a.t.Helper()
	Until(a.t, a.Options.Name+" to log "+strconv.Quote(message), func() bool {
		running := a.Running()
		logged := len(a.Logged(message)) >= n
		require.True(a.t, logged || running, "%s exited without logging %q", a.Options.Name, message)
		return logged
	})
	return a.Logged(message)[n-1]
}

// AwaitLoggedAfter waits for the first record with a message that is later than a time.
func (a *Agent) AwaitLoggedAfter(message string, since time.Time) Record {
	a.t.Helper()
	for n := 1; ; n++ {
		if record := a.AwaitLogged(message, n); record.Time().After(since) {
			return record
		}
	}
}

func requireNoCrash(t T, stderr string) {
	t.Helper()
	const shownBytes = 8 << 10
	for _, sign := range []string{"WARNING: DATA RACE", "panic: ", "panic serving", "fatal error: "} {
		if at := strings.Index(stderr, sign); at >= 0 {
			require.FailNow(t, "replagent crashed or raced", stderr[at:min(len(stderr), at+shownBytes)])
		}
	}
}
