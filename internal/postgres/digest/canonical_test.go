package digest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRespellingsAreOneDefinition(t *testing.T) {
	for a, b := range map[string]string{
		`CHECK ((s)::text = ANY ((ARRAY['a'::character varying])::text[]))`: `CHECK ((s)::text = ANY (ARRAY[('a'::character varying)::text]))`,
		`CHECK (((n >= 1) AND (n <= 9)) AND (n <> 5))`:                      `CHECK ((n >= 1) AND (n <= 9) AND (n <> 5))`,
		`SELECT o.json FROM public.t o WHERE ((o.s)::text = 'a');`:          `SELECT "json" FROM public.t o WHERE ((s)::text = 'a');`,
	} {
		require.Equal(t, canonical(a), canonical(b))
	}
}

func TestMeaningsStayApart(t *testing.T) {
	for a, b := range map[string]string{
		`((a + b) * c)`:                         `(a + (b * c))`,
		`((a OR b) AND c)`:                      `(a OR (b AND c))`,
		`((NOT (a AND b)) AND c)`:               `((NOT a) AND b AND c)`,
		`(a)::integer`:                          `(a)::bigint`,
		`'a  b'`:                                `'a b'`,
		`$_$ a::text $_$`:                       `$_$ a $_$`,
		`"A"`:                                   `a`,
		`SELECT x.a FROM public.t x, public.u;`: `SELECT u.a FROM public.t x, public.u;`,
	} {
		require.NotEqual(t, canonical(a), canonical(b))
	}
}

func FuzzCanonicalTakesAnyText(f *testing.F) {
	for _, seed := range []string{"", "(", ")]", "'", `"`, "$a$", "FROM", "\xff.", "a UNION AS text"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		require.Equal(t, canonical(sql), canonical(" "+sql))
	})
}
