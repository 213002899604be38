package integration

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
)

func TestEveryTestThatAGuaranteeNamesExists(t *testing.T) {
	t.Parallel()
	tree, exists := os.DirFS(harness.Root(t)), map[string]bool{}
	test, scenario := regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w+)\(`), regexp.MustCompile(`(?m)^\t\t\{"(\w+)", `)
	require.NoError(t, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		declaration := test
		switch {
		case err == nil && entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case path == "integration/scenario/run.go":
			declaration = scenario
		case !strings.HasSuffix(path, "_test.go"):
			return err
		}
		source, err := fs.ReadFile(tree, path)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			exists[string(match[1])] = true
		}
		return err
	}))

	page, err := fs.ReadFile(tree, filepath.Join("docs", "guarantees.md"))
	require.NoError(t, err)
	named := regexp.MustCompile("`([A-Z]+[a-z]+[A-Z]\\w*)`").FindAllSubmatch(page, -1)
	require.NotEmpty(t, named)
	for _, name := range named {
		require.True(t, exists[string(name[1])], "docs/guarantees.md names %s, and there is no such test", name[1])
	}
}
