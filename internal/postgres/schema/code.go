package schema

import (
	"context"
	"regexp"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/server"
)

var (
	treeNode     = regexp.MustCompile(`\{([A-Z_]+)`)
	treeFunction = regexp.MustCompile(`:(?:op)?funcid (\d+)`)
	treeColumn   = regexp.MustCompile(`:varattno (\d+)`)
	inertNode    = regexp.MustCompile(`^(VAR|CONST|OPEXPR|FUNCEXPR|BOOLEXPR|NULLTEST|SCALARARRAYOPEXPR|ARRAYEXPR|` +
		`RELABELTYPE|COERCETODOMAINVALUE|CASEEXPR|CASEWHEN|CASETESTEXPR|COALESCEEXPR|BOOLEANTEST|DISTINCTEXPR|` +
		`NULLIFEXPR|ARRAYCOERCEEXPR|COLLATEEXPR)$`)
)

// pureFunctions is the set of the server's own immutable functions.
type pureFunctions map[uint64]bool

func readPureFunctions(ctx context.Context, conn *pgx.Conn) (pureFunctions, error) {
	oids, err := server.Column[uint32](ctx, conn, `SELECT oid FROM pg_proc WHERE oid < 10000 AND provolatile = 'i' AND prolang = 12`)
	pure := make(pureFunctions, len(oids))
	for _, oid := range oids {
		pure[uint64(oid)] = true
	}
	return pure, err
}

// inert reports whether stored expression trees can do nothing but compute,
// as `price > 0` does. Whatever it does not recognise counts as code.
func (pure pureFunctions) inert(trees string) bool {
	for _, node := range treeNode.FindAllStringSubmatch(trees, -1) {
		if !inertNode.MatchString(node[1]) {
			return false
		}
	}
	return !slices.ContainsFunc(numbersIn(treeFunction, trees), func(oid uint64) bool { return !pure[oid] })
}

func numbersIn(pattern *regexp.Regexp, trees string) (numbers []uint64) {
	for _, match := range pattern.FindAllStringSubmatch(trees, -1) {
		n, _ := strconv.ParseUint(match[1], 10, 64) // the pattern admits only digits
		numbers = append(numbers, n)
	}
	return numbers
}
