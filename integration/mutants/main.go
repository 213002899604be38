package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// mutant is one change to the code, and the test that must fail under it.
type mutant struct {
	name string
	// old occurs once in file.
	file, old, new string
	pkg, test      string
}

func main() {
	only := regexp.MustCompile("")
	flag.TextVar(only, "run", only, "try only the mutants whose names match")
	flag.Parse()
	missed := 0
	for _, m := range slices.Concat(guards(), syncs()) {
		if !only.MatchString(m.name) {
			continue
		}
		if err := m.kill(context.Background()); err != nil {
			missed++
			fmt.Printf("FAIL  %s: %v\n", m.name, err)
		} else {
			fmt.Printf("ok    %s: %s fails\n", m.name, m.test)
		}
	}
	if missed > 0 {
		fmt.Printf("%d mutants were not killed\n", missed)
		os.Exit(1)
	}
}

// kill returns nil if the test passes without the change and fails with it.
func (m mutant) kill(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "mutant")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	overlay, err := m.writeOverlay(dir)
	if err != nil {
		return err
	}
	if err := m.expect(ctx, "PASS"); err != nil {
		return fmt.Errorf("without the change: %w", err)
	}
	return m.expect(ctx, "FAIL", "-overlay", overlay)
}

func (m mutant) writeOverlay(dir string) (path string, err error) {
	source, err := os.ReadFile(m.file)
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), m.old); n != 1 {
		return "", fmt.Errorf("%s has %q %d times: bring the mutant up to date", m.file, m.old, n)
	}
	changed, path := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{m.file: changed}})
	return path, errors.Join(err, os.WriteFile(path, overlay, 0o600),
		os.WriteFile(changed, []byte(strings.Replace(string(source), m.old, m.new, 1)), 0o600))
}

// expect goes by the test's own verdict, so that a build that fails, a test that
// is skipped and a run that times out kill nothing.
func (m mutant) expect(ctx context.Context, verdict string, flags ...string) error {
	args := slices.Concat([]string{"test", "-vet=off", "-v", "-failfast", "-timeout=2m", "-run", "^" + m.test + "$"}, flags, []string{m.pkg})
	output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput()
	if strings.Contains(string(output), "--- "+verdict+": "+m.test+" ") {
		return nil
	}
	const shown = 600
	return errors.Join(fmt.Errorf("%s did not %s:\n%s", m.test, verdict, output[max(len(output)-shown, 0):]), err)
}
