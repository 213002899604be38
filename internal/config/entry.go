package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Error is a mistake in the settings.
type Error struct {
	// Where is the file and line, the variable or the flag, if there is one.
	Where   string
	Problem string
}

func (e *Error) Error() string {
	if e.Where == "" {
		return e.Problem
	}
	return e.Where + ": " + e.Problem
}

// entry is one setting as the user wrote it.
type entry struct {
	key   string
	items []string
	// isList is true if the items were written apart, and so may hold commas.
	isList bool
	where  string
	// dir is what a relative path is relative to; empty is the working directory.
	dir string
}

func (e entry) text() string { return strings.TrimSpace(strings.Join(e.items, ",")) }

// Values and keys that may hold a secret.
var (
	secretValue = regexp.MustCompile(`(?i)[@?]|pass|pwd|[\w+=-]{40}`)
	secretKey   = regexp.MustCompile(`(?i)token|pass|pwd|secret|key$`)
)

// refuse returns an Error that names the entry, followed by the problem.
func (e entry) refuse(problem string) error {
	shown := strconv.Quote(e.text())
	if secretValue.MatchString(e.text()) || secretKey.MatchString(e.key) {
		shown = "(value hidden)"
	}
	return &Error{e.where, fmt.Sprintf("%s %s %s", e.key, shown, problem)}
}

// apply stores the entry in the setting.
func (e entry) apply(s setting) error {
	err := errors.New("is a list: give one value")
	if s.List || !e.isList {
		err = s.value.set(e)
	}
	if err != nil {
		return e.refuse(err.Error())
	}
	return nil
}

// refuseUnknown explains an entry whose key is no setting.
func (e entry) refuseUnknown() error {
	var members []string
	for _, key := range Keys() {
		if member, ok := strings.CutPrefix(key.Name, e.key+"."); ok {
			members = append(members, member)
		}
	}
	if len(members) > 0 {
		return e.refuse("is a section, not a value: indent its keys below it (" + strings.Join(members, ", ") + ")")
	}
	if key, ok := nearestKey(e.key); ok {
		return e.refuse("is not a setting: did you mean " + key.Name + "?")
	}
	return e.refuse("is not a setting: remove it, or see `replagent run --help` for those that exist")
}

// nearestKey finds the key that name probably stands for: one that is spelled
// almost alike, or is in another section, or that name abbreviates or extends.
func nearestKey(name string) (nearest Key, found bool) {
	squash := strings.NewReplacer("_", "", "-", "", " ", "")
	split := func(s string) (whole, last string) {
		s = squash.Replace(strings.ToLower(s))
		return strings.ReplaceAll(s, ".", ""), s[strings.LastIndex(s, ".")+1:]
	}
	whole, last := split(name)
	best := 0
	for _, key := range Keys() {
		keyWhole, keyLast := split(key.Name)
		distance := levenshtein.ComputeDistance(whole, keyWhole)
		near := distance <= min(len(keyWhole)/2, 3) ||
			levenshtein.ComputeDistance(last, keyLast) <= len(keyLast)/4 ||
			len(whole) >= 4 && strings.HasPrefix(keyWhole, whole) ||
			strings.HasPrefix(whole, keyWhole) ||
			key.Name == "db" && strings.HasPrefix(whole, "database")
		if near && (!found || distance < best) {
			nearest, best, found = key, distance, true
		}
	}
	return nearest, found
}
