package capture

import "time"

const (
	// crowdPatience is how long a commit waits for others while they come faster than
	// they are journaled. Each journal commit costs a sync, and a send and an apply for each standby.
	crowdPatience = 3 * time.Millisecond
	gatherBytes   = 2 << 20
)

// gather returns first and the batches that are to share a journal commit with it.
func (a *appender) gather(first batch) []batch {
	patience := first.patience
	if a.opts.Gate.Required() {
		patience = 0 // the application is waiting
	} else if a.crowded {
		patience = max(patience, crowdPatience)
	}
	gathered := []batch{first}
	if first.commits > 0 && patience >= time.Millisecond {
		due := time.After(patience)
		for size := len(first.messages); due != nil && size < gatherBytes && gathered[len(gathered)-1].taken == nil; {
			select {
			case next := <-a.batches:
				gathered, size = append(gathered, next), size+len(next.messages)
			case <-due:
				due = nil
			}
		}
	}
	for range len(a.batches) {
		gathered = append(gathered, <-a.batches)
	}
	return gathered
}
