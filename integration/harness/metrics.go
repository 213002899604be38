package harness

import (
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
)

// Metric returns a metric that has no labels, from a running agent with the http setting.
func (a *Agent) Metric(name string) (value float64) {
	a.t.Helper()
	request, err := http.NewRequestWithContext(a.t.Context(), http.MethodGet, "http://"+a.Options.Settings["http"]+"/metrics", nil)
	require.NoError(a.t, err)
	request.Close = true // an open connection would count among the agent's
	// On a loaded machine the agent may run out of its time to answer.
	Retry(a.t, name+" of "+a.Options.Name, func() error {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if err != nil {
			return err
		}
		_, rest, _ := strings.Cut(string(text), "\n"+name+" ")
		number, _, _ := strings.Cut(rest, "\n")
		value, err = strconv.ParseFloat(number, 64)
		return err
	})
	return value
}
