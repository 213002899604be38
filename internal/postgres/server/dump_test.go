package server

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPgDumpsArgumentsHoldNoSecret(t *testing.T) {
	for given, want := range map[string]string{
		"postgres://u:secret@h:5/db?sslmode=require":                    "postgres://u@h:5/db?sslmode=require",
		"postgresql://h/db?password=secret&options=-c%20a%3Db":          "postgresql://h/db?options=-c%20a%3Db",
		"postgres:///db?host=/run/postgresql&sslpassword=secret&port=1": "postgres:///db?host=/run/postgresql&port=1",
		"postgres://u:secret@%2Frun%2Fpostgresql/db":                    "postgres://u@%2Frun%2Fpostgresql/db",
		"postgres://u:se:c%40ret@a:1,b:2/db?pass%77ord=secret":          "postgres://u@a:1,b:2/db",
		"postgres://": "postgres://",
	} {
		require.Equal(t, want, withoutSecrets(given))
	}
}

func TestIdentityIgnoresTheUserAndIsSafeInAFileName(t *testing.T) {
	identity := func(url string) string {
		db, err := Open(url, nil)
		require.NoError(t, err)
		defer db.Close()
		return db.Identity()
	}
	first := identity("postgres://a:secret@127.0.0.1:1/..%2Fapp")
	require.Regexp(t, `^_app-[0-9a-f]{8}$`, first)
	require.Equal(t, first, identity("postgresql://b@127.0.0.1:1/..%2Fapp?sslmode=disable"))
	require.NotEqual(t, first, identity("postgres://a@127.0.0.1:2/..%2Fapp"))
}
