package postgres_test

import (
	"encoding/json"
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
	t.Parallel()
	var cases []valueCase
	require.NoError(t, json.Unmarshal([]byte(readTestdata(t, "cases.json")), &cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		t.Run(c.Title, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, c.CreateOptions)
			for _, setting := range c.SourceSettings {
				p.source.Exec(t, "ALTER DATABASE "+p.source.Name+" SET "+setting)
			}
			p.replicate(c.Schema + c.Seed)

			p.source.Script(t, c.Change)

			p.requireSameRows()
			require.Equal(t, c.Expect, p.target.Query(t, c.Check))
			p.requireOneCopy()
		})
	}
}
