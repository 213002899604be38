package postgres_test

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// valueCase is a small database, a change to it, and what a query of the
// standby must then print.
type valueCase struct {
	Title string `json:"title"`
	// CreateOptions are those of both databases.
	CreateOptions string `json:"createdb"`
	// SourceSettings are defaults of the source database alone.
	SourceSettings []string `json:"srcdb"`
	Schema         string   `json:"schema"`
	Seed           string   `json:"seed"`
	Change         string   `json:"change"`
	Check          string   `json:"check"`
	Expect         string   `json:"expect"`
}

func TestValuesSurviveTheCopyAndTheStream(t *testing.T) {
	var list []valueCase
	require.NoError(t, json.Unmarshal([]byte(readTestdata(t, "cases.json")), &list))
	require.NotEmpty(t, list)
	cases, shapes := map[string]valueCase{}, make([]shape, len(list))
	for i, c := range list {
		cases[c.Title], shapes[i] = c, shape{c.Title, c.Schema + c.Seed + ";", c.Change + ";"}
	}
	// A function's body finds other objects through the search path.
	namesASchema := regexp.MustCompile(`SCHEMA|FUNCTION`)
	alone := func(s shape) bool {
		return cases[s.name].CreateOptions != "" || len(cases[s.name].SourceSettings) > 0 || namesASchema.MatchString(s.schema)
	}
	forEachShape(t, shapes, alone, func(t *testing.T, s shape, prefixes map[string]string) {
		p := newPair(t, cases[s.name].CreateOptions)
		for _, setting := range cases[s.name].SourceSettings {
			p.source.Exec(t, "ALTER DATABASE "+p.source.Name+" SET "+setting)
		}
		p.replicate(s.schema)

		p.source.Script(t, s.change)

		p.requireSameRows()
		for title, prefix := range prefixes {
			require.Equal(t, cases[title].Expect, p.target.Query(t, prefix+cases[title].Check), title)
		}
		p.requireOneCopy()
	})
}
