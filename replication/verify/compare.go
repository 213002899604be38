package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/replagent/replagent/watchdog"
)

// Limits of a comparison. They bound what is named, never what is noticed.
const (
	// MaxBuckets is the most that one subject is dealt into.
	MaxBuckets = 1 << 18
	// MaxItems is the most items that are fetched of one subject, and
	// MaxItemBytes the most bytes of their keys.
	MaxItems     = 1 << 17
	MaxItemBytes = 4 << 20
	// maxKeys is the most keys that are named for one subject.
	maxKeys = 1000
	// bucketItems weighs the 8 bytes of a sum against the items fetched for each difference.
	bucketItems = 128
)

// Buckets returns how many buckets the subject is dealt into.
func (s Subject) Buckets() int { return int(min(max(s.Items, 0)/bucketItems+1, MaxBuckets)) }

// Primary is the far side of a comparison.
type Primary interface {
	// Subjects lists the subjects of its view.
	Subjects() []Subject
	// NextSums returns the sums of each subject in turn. They are on their way
	// unasked, so both sides work at once.
	NextSums() ([]uint64, error)
	// Items returns what Collect does on that side.
	Items(subject int, buckets []int) (Collection, error)
}

// Collection is the items of some buckets.
type Collection struct {
	Items []Item `json:"items"`
	// Cut is set if they were too many, and there are then none.
	Cut bool `json:"cut,omitempty"`
}

var (
	errTooMany = errors.New("too many items")
	errSkipped = errors.New("one side is without it")
)

// Collect gathers the items of some of a subject's buckets, within the limits.
func Collect(ctx context.Context, view View, subject Subject, buckets []int, work *watchdog.Work) (Collection, error) {
	var items []Item
	size := 0
	err := view.Items(ctx, subject.Name, subject.Buckets(), buckets, func(item Item) error {
		if size += len(item.Key); len(items) == MaxItems || size > MaxItemBytes {
			return errTooMany
		}
		items = append(items, item)
		return nil
	}, work)
	if errors.Is(err, errTooMany) {
		return Collection{Cut: true}, nil
	}
	return Collection{Items: items}, err
}

// Compare compares a standby's view with the primary's at the same position.
func Compare(ctx context.Context, standby View, primary Primary, work *watchdog.Work) (Report, error) {
	local, err := standby.Subjects(ctx)
	if err != nil {
		return Report{}, err
	}
	extra := map[string]Subject{}
	for _, subject := range local {
		extra[subject.Name] = subject
	}

	subjects := primary.Subjects()
	report := Report{Position: standby.Position().String(), Differences: []Difference{}}
	suspects := map[int][]int{}
	for i, subject := range subjects {
		_, here := extra[subject.Name]
		delete(extra, subject.Name)
		buckets, err := differingBuckets(ctx, standby, primary, subject, here, work)
		switch {
		case errors.Is(err, errSkipped):
			report.Skipped = append(report.Skipped, subject.Name)
			continue
		case err != nil:
			return Report{}, fmt.Errorf("compare %s: %w", subject.Name, err)
		case !here:
			report.Differences = append(report.Differences, Difference{Subject: subject.Name, Kind: Missing, Keys: []Key{}})
		case len(buckets) > 0:
			suspects[i] = buckets
		}
		report.Subjects++
	}
	for name, subject := range extra {
		if subject.Optional {
			report.Skipped = append(report.Skipped, name)
		} else {
			report.Differences = append(report.Differences, Difference{Subject: name, Kind: Extra, Keys: []Key{}})
		}
	}
	slices.Sort(report.Skipped)
	for _, i := range slices.Sorted(maps.Keys(suspects)) {
		difference, err := name(ctx, standby, primary, i, suspects[i], work)
		if err != nil {
			return Report{}, fmt.Errorf("find what differs in %s: %w", subjects[i].Name, err)
		}
		if !subjects[i].Counters || len(difference.Keys) > 0 || difference.More {
			report.Differences = append(report.Differences, difference)
		}
	}
	slices.SortFunc(report.Differences, func(a, b Difference) int { return cmp.Compare(a.Subject, b.Subject) })
	report.Equal = len(report.Differences) == 0
	return report, nil
}

func differingBuckets(ctx context.Context, standby View, primary Primary, subject Subject, here bool,
	work *watchdog.Work,
) (buckets []int, err error) {
	var ours []uint64
	if here {
		if ours, err = standby.Sums(ctx, subject.Name, subject.Buckets(), work); err != nil {
			return nil, err
		}
	}
	theirs, err := primary.NextSums()
	if err == nil && subject.Optional && (len(ours) == 0 || len(theirs) == 0) {
		return nil, errSkipped
	} else if err != nil || !here {
		return nil, err
	}
	if len(ours) != subject.Buckets() || len(theirs) != len(ours) {
		return nil, fmt.Errorf("%d sums were asked for, and the sides gave %d and %d", subject.Buckets(), len(theirs), len(ours))
	}
	for i := range ours {
		if ours[i] != theirs[i] {
			buckets = append(buckets, i)
		}
	}
	return buckets, nil
}

// name finds the keys that make some of a subject's buckets differ.
func name(ctx context.Context, standby View, primary Primary, index int, buckets []int, work *watchdog.Work,
) (Difference, error) {
	subject := primary.Subjects()[index]
	difference := Difference{Subject: subject.Name, Kind: Changed, Keys: []Key{}}
	// The estimate may be far too low, so fewer buckets are tried until they fit.
	each := max(subject.Items/int64(subject.Buckets()), 1)
	for n := min(len(buckets), maxKeys, int(max(MaxItems/each, 1))); n > 0; n /= 8 {
		theirs, err := primary.Items(index, buckets[:n])
		ours := Collection{Cut: true}
		if err == nil && !theirs.Cut {
			ours, err = Collect(ctx, standby, subject, buckets[:n], work)
		}
		if err != nil {
			return difference, err
		}
		if !ours.Cut {
			if subject.Counters {
				capCounters(ours.Items, theirs.Items)
			}
			keys := differingKeys(theirs.Items, ours.Items)
			difference.Keys, difference.More = keys[:min(len(keys), maxKeys)], n < len(buckets) || len(keys) > maxKeys
			return difference, nil
		}
	}
	difference.More = true
	return difference, nil
}

// capCounters makes the standby's counters that are ahead equal to the primary's.
func capCounters(standby, primary []Item) {
	counts := make(map[string]uint64, len(primary))
	for _, item := range primary {
		counts[item.Key] = item.Hash
	}
	for i, item := range standby {
		standby[i].Hash = min(item.Hash, counts[item.Key])
	}
}

// differingKeys compares two bags of items.
func differingKeys(primary, standby []Item) []Key {
	surplus := map[Item]int{}
	for _, item := range primary {
		surplus[item]--
	}
	for _, item := range standby {
		surplus[item]++
	}
	kinds := map[string]Kind{}
	for item, n := range surplus {
		kind := Extra
		switch {
		case n == 0:
			continue
		case n < 0:
			kind = Missing
		}
		if other, ok := kinds[item.Key]; ok && other != kind {
			kind = Changed
		}
		kinds[item.Key] = kind
	}
	keys := make([]Key, 0, len(kinds))
	for key, kind := range kinds {
		keys = append(keys, Key{Key: key, Kind: kind})
	}
	// Shorter keys first, which puts numbers in order.
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Or(cmp.Compare(len(a.Key), len(b.Key)), cmp.Compare(a.Key, b.Key)) })
	return keys
}
