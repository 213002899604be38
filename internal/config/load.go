package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/replagent/replagent/ha"
)

// fileVariable names the settings file where no flag does.
const fileVariable = envPrefix + "CONFIG"

// Sources are the places that settings come from.
type Sources struct {
	// File is the path of a YAML file, or empty.
	File string
	// Env is the environment, as os.Environ returns it.
	Env []string
	// Flags has the values of the flags that were given, by Key.Name.
	Flags map[string][]string
}

// Load reads and validates the settings of an agent. It reports every mistake
// that it finds, each as an *Error.
func Load(from Sources) (Config, error) {
	c := defaults()
	inFile, err := from.fileEntries()
	if err != nil {
		return Config{}, err
	}
	inEnv, ignored, err := from.envEntries()
	given, applyErr := c.apply(slices.Concat(inFile, inEnv, from.flagEntries()))
	if err := errors.Join(applyErr, err); err != nil {
		return Config{}, err
	}
	c.Ignored = ignored
	if err := c.complete(given); err != nil {
		return Config{}, err
	}
	if err := c.validate(given); err != nil {
		return Config{}, err
	}
	return c, nil
}

// Locate reads only DB and DataDir, which is all it takes to find an agent. A
// mistake in another setting must not stand between an operator and status.
func Locate(from Sources) (Config, error) {
	c := defaults()
	inFile, fileErr := from.fileEntries()
	inEnv, _, _ := from.envEntries()
	_, err := c.apply(slices.DeleteFunc(slices.Concat(inFile, inEnv, from.flagEntries()), func(e entry) bool {
		return e.key != "db" && e.key != "data_dir"
	}))
	switch {
	case err != nil:
		return Config{}, err
	case fileErr != nil && c.DataDir == "":
		return Config{}, fileErr
	case c.DB == "" && c.DataDir == "":
		return Config{}, &Error{Problem: "which agent? Name it with --db, --data-dir or --config"}
	}
	return c, nil
}

// apply stores the entries in order, and returns the last for each key.
func (c *Config) apply(entries []entry) (map[string]entry, error) {
	settings := c.settings()
	given := map[string]entry{}
	var errs []error
	for _, e := range entries {
		switch i := slices.IndexFunc(settings, func(s setting) bool { return s.Name == e.key }); {
		case i < 0:
			errs = append(errs, e.refuseUnknown())
		case e.text() == "" && !e.isList:
			errs = append(errs, &Error{e.where, e.key + " is empty: give it a value, or leave it out"})
		default:
			errs = append(errs, e.apply(settings[i]))
			given[e.key] = e
		}
	}
	return given, errors.Join(errs...)
}

// complete fills in the defaults that depend on other settings or on the host.
func (c *Config) complete(given map[string]entry) error {
	if c.Name == "" {
		host, err := os.Hostname()
		if err != nil {
			return &Error{Problem: fmt.Sprintf("name is not set, and the host has none (%v): set it", err)}
		}
		c.Name = host
	}
	if c.Listen == "" && c.Role() == ha.RolePrimary {
		c.Listen = DefaultListen
	}
	if _, ok := given["ha.voter"]; !ok {
		c.HA.Voter = c.HA.Failover == FailoverAuto
	}
	c.HA.Voter = c.HA.Voter || c.HA.Witness
	// One end of the backoff's range may be set past the default of the other.
	t := &c.Tuning
	if _, ok := given["reconnect.initial"]; !ok {
		t.ReconnectInitial = min(t.ReconnectInitial, t.ReconnectMax)
	}
	if _, ok := given["reconnect.max"]; !ok {
		t.ReconnectMax = max(t.ReconnectInitial, t.ReconnectMax)
	}
	return nil
}

func (s Sources) fileEntries() ([]entry, error) {
	name := cmp.Or(s.File, s.variables()[fileVariable])
	if name == "" {
		return nil, nil
	}
	return readFile(name)
}

// variables returns the REPLAGENT_* variables that are not empty.
func (s Sources) variables() map[string]string {
	variables := map[string]string{}
	for _, pair := range s.Env {
		if name, value, _ := strings.Cut(pair, "="); strings.HasPrefix(name, envPrefix) && strings.TrimSpace(value) != "" {
			variables[name] = value
		}
	}
	return variables
}

// envEntries refuses a variable that looks like a misspelled setting. Others
// are only listed: Kubernetes, for one, adds REPLAGENT_PORT and more for a
// service of that name.
func (s Sources) envEntries() (entries []entry, ignored []string, err error) {
	keys := Keys()
	// The last three are what the agent tells the commands that it runs.
	ownVariables := []string{fileVariable, envPrefix + "ROLE", envPrefix + "EPOCH", envPrefix + "PRIMARY"}
	for name, value := range s.variables() {
		if slices.Contains(ownVariables, name) || strings.HasPrefix(name, envPrefix+"TEST_") {
			continue
		}
		distance := func(k Key) int { return levenshtein.ComputeDistance(name, k.Variable()) }
		key := slices.MinFunc(keys, func(a, b Key) int { return distance(a) - distance(b) })
		switch {
		case distance(key) == 0:
			entries = append(entries, entry{key: key.Name, items: []string{value}, where: name})
		case distance(key) <= min(len(key.Name)/3, 2):
			err = errors.Join(err, &Error{name, "this variable is not a setting: did you mean " + key.Variable() + "?"})
		default:
			ignored = append(ignored, name)
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.key, b.key) })
	slices.Sort(ignored)
	return entries, ignored, err
}

func (s Sources) flagEntries() []entry {
	var entries []entry
	for _, key := range Keys() {
		if items, ok := s.Flags[key.Name]; ok {
			entries = append(entries, entry{key: key.Name, items: items, where: "--" + key.Flag()})
		}
	}
	return entries
}
