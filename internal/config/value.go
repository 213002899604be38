package config

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// value is a field that can be set from text. An error from set reads on from
// the key and its value, and ends with the fix.
type value interface {
	set(e entry) error
	String() string
}

type text struct {
	field *string
	check func(string) error
}

func (v text) String() string { return *v.field }

func (v text) set(e entry) error {
	*v.field = e.text()
	return v.check(*v.field)
}

type list struct {
	field *[]string
	check func(string) error
}

func (v list) String() string { return strings.Join(*v.field, ",") }

func (v list) set(e entry) error {
	items := e.items
	if !e.isList {
		items = strings.Split(e.text(), ",")
	}
	*v.field = nil
	for _, item := range items {
		if item = strings.TrimSpace(item); item == "" {
			return errors.New("has an empty item: remove it")
		}
		if err := v.check(item); err != nil {
			return err
		}
		*v.field = append(*v.field, item)
	}
	return nil
}

type boolean struct{ field *bool }

func (v boolean) String() string { return strconv.FormatBool(*v.field) }

func (v boolean) set(e entry) error {
	switch strings.ToLower(e.text()) {
	case "true", "yes", "on", "1":
		*v.field = true
	case "false", "no", "off", "0":
		*v.field = false
	default:
		return errors.New("is neither true nor false: use one of those")
	}
	return nil
}

type duration struct{ field *time.Duration }

func (v duration) String() string {
	if d := *v.field; d%time.Minute == 0 && d%time.Hour != 0 {
		return strings.TrimSuffix(d.String(), "0s")
	}
	return v.field.String()
}

// longestDuration leaves room for the guards to double a threshold without overflow.
const longestDuration = 366 * 24 * time.Hour

func (v duration) set(e entry) error {
	if n, err := strconv.ParseFloat(e.text(), 64); err == nil && n > 0 && n < math.MaxInt32 {
		return fmt.Errorf("has no unit: write %gs for seconds, or use ms, m or h", n)
	}
	d, err := time.ParseDuration(joinUnits(strings.ToLower(e.text())))
	switch {
	case err != nil:
		return errors.New("is not a duration: write a number and a unit (ms, s, m or h), such as 1.5s or 1m30s")
	case d < time.Millisecond || d > longestDuration:
		return errors.New("is out of range: use between 1ms and 8760h; to keep a guard from firing, give it a long time")
	}
	*v.field = d
	return nil
}

// joinUnits drops the spaces of "1 m 30 s". It keeps those between digits,
// where dropping one would change the number.
func joinUnits(s string) string {
	var joined string
	for word := range strings.FieldsSeq(s) {
		if joined != "" && isDigit(joined[len(joined)-1]) && isDigit(word[0]) {
			joined += " "
		}
		joined += word
	}
	return joined
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

type size struct {
	bytes *int64
	least int64
	// rate allows a trailing "/s", and 0 for no limit.
	rate bool
}

func (v size) String() string {
	for _, unit := range []struct {
		name  string
		bytes int64
	}{{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}} {
		if *v.bytes != 0 && *v.bytes%unit.bytes == 0 {
			return fmt.Sprintf("%d%s", *v.bytes/unit.bytes, unit.name)
		}
	}
	return strconv.FormatInt(*v.bytes, 10)
}

func (v size) set(e entry) error {
	s := e.text()
	if v.rate {
		s = strings.TrimSuffix(s, "/s")
	}
	if strings.Contains(s, ",") {
		return errors.New("has a comma, which may mark decimals or thousands: write it as in 1.5GiB or 1500MB")
	}
	n, err := humanize.ParseBytes(s)
	if err != nil || n > math.MaxInt64 {
		return errors.New("is not a number of bytes: write it as in 20MB or 4GiB")
	}
	if unlimited := v.rate && n == 0; int64(n) < v.least && !unlimited {
		return fmt.Errorf("is under %s: use a larger size with its unit, such as 20MiB", humanize.IBytes(uint64(v.least)))
	}
	*v.bytes = int64(n)
	return nil
}

type choice[T ~string] struct {
	field   *T
	allowed []T
}

func (v choice[T]) String() string { return string(*v.field) }

func (v choice[T]) set(e entry) error {
	if *v.field = T(strings.ToLower(e.text())); !slices.Contains(v.allowed, *v.field) {
		return fmt.Errorf("is not known: use one of %q", v.allowed)
	}
	return nil
}

type level struct{ field *slog.Level }

func (v level) String() string { return strings.ToLower(v.field.String()) }

func (v level) set(e entry) error {
	if v.field.UnmarshalText([]byte(strings.Replace(strings.ToLower(e.text()), "warning", "warn", 1))) != nil {
		return errors.New("is not a level: use debug, info, warn or error")
	}
	return nil
}
