package testrun

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExcerptKeepsTheCauseOfALoopOfRetries(t *testing.T) {
	log := "the cause\n"
	for i := range 100 {
		log += fmt.Sprintf("retry %d\n", i)
	}
	require.Equal(t, "the cause\nretry 0\nretry 1\nretry 2 [and 97 more like it]\nthe end", Excerpt(log+"the end\n"))
}

func TestExcerptIsBounded(t *testing.T) {
	var log string
	for i := range 100 {
		log += strings.Repeat("x", 10*i) + "\n"
	}
	lines := strings.Split(Excerpt(log), "\n")
	require.Len(t, lines, shownFirst+1+shownLast)
	require.Equal(t, "[65 lines left out]", lines[shownFirst])
	require.Len(t, lines[len(lines)-1], shownWidth)
}
