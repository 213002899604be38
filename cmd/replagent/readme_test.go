package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

// The two hosts are two directories, and their one address is on loopback.
func TestReadmeCommandsWork(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	a, b := sqlitedb.At(t, filepath.Join(harness.Dir(t), "app.db")), sqlitedb.At(t, filepath.Join(harness.Dir(t), "app.db"))
	a.Fill(smallDB)
	address := harness.ReserveAddr(t)
	local := strings.NewReplacer("0.0.0.0:7400", address, "//a:7400", "//"+address, "go run ./cmd/replagent", "replagent")
	host, ran := harness.Dir(t), 0

	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(readme), -1) {
		for line := range strings.Lines(block[1]) {
			command, comment, _ := strings.Cut(local.Replace(line), "#")
			words := strings.Fields(command)
			switch {
			case strings.HasPrefix(comment, " host a"):
				host = filepath.Dir(a.Path)
			case strings.HasPrefix(comment, " host b"):
				host = filepath.Dir(b.Path)
				requireExit(t, harness.Run(t, "wait", "--db", a.Path, "--standbys", "0", "--timeout", "2m"), 0)
				require.NoError(t, exec.Command("cp", a.Path+".replagent/token", host).Run())
			case len(words) == 0, words[0] == "make", words[0] == "go": // They build or run these tests.
			default:
				require.Equal(t, "replagent", words[0], line)
				cmd := harness.Command(harness.PlainBinary(t), words[1:]...)
				cmd.Dir = host
				if process := harness.Spawn(t, cmd); words[1] != "run" {
					requireExit(t, process.Wait(), 0)
				}
				ran++
			}
		}
	}
	require.GreaterOrEqual(t, ran, 4)
	sqlitedb.RequireEqual(t, a, b)
}
