package sequence

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBeyond(t *testing.T) {
	up := sequence{Step: 1, End: math.MaxInt64}
	for name, c := range map[string]struct {
		sequence
		last          int64
		unused, exact bool
		used          []int64
		want          int64
		still         bool
	}{
		"exact and ahead of its column":   {sequence: up, last: 10, exact: true, used: []int64{7}, still: true},
		"exact and never used":            {sequence: up, last: 1, unused: true, exact: true, still: true},
		"never used, first value is held": {sequence: up, last: 1, unused: true, exact: true, used: []int64{1}, want: 1},
		"behind two columns":              {sequence: up, last: 10, used: []int64{50, 20}, want: 50 + Margin},
		"keeps to its steps":              {sequence: sequence{Step: 10, End: 1000}, last: 3, exact: true, used: []int64{27}, want: 23},
		"descending":                      {sequence: sequence{Step: -2, End: math.MinInt64}, last: -1, used: []int64{-8}, want: -7 - 2*Margin},
		"a small range is spared":         {sequence: sequence{Step: 1, End: 32767}, last: 767, want: 767 + 320},
		"at its end":                      {sequence: up, last: math.MaxInt64, still: true},
		"across the whole range":          {sequence: up, last: math.MinInt64, used: []int64{math.MaxInt64}, want: math.MaxInt64},
	} {
		to, moved := c.beyond(c.last, !c.unused, c.used, c.exact)
		if assert.Equal(t, !c.still, moved, name) && moved {
			assert.Equal(t, c.want, to, name)
		}
	}
}
