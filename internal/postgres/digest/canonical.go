package digest

import (
	"regexp"
	"slices"
	"strings"
)

var (
	token = regexp.MustCompile(`(?s)\A(?:'(?:[^']|'')*'|"(?:[^"]|"")*"|\$\w*\$|::(?:text|character varying)\b(?:\[\])?|::|` +
		`[\w$[:^ascii:]]+|\s+|.)`)
	plainName = regexp.MustCompile(`\A"[a-z_][a-z0-9_]*"\z`)
)

// node is a token, or what a pair of brackets holds.
type node struct {
	text   string
	inside []node
}

// canonical rewrites SQL that a server printed, so that it is the same once
// another server has read it and printed it again. That may move casts between
// string types into an array, merge an AND into the one around it, quote a new
// keyword, name a column of a UNION's later branch, and drop the table's name
// from the columns of a query on one table. Literals and bodies stay as they are.
func canonical(sql string) string {
	nodes, _ := parse(tokens(sql), "")
	var out strings.Builder
	write(&out, nodes, sources(nodes))
	return out.String()
}

func tokens(sql string) (all []string) {
	for sql != "" {
		t := token.FindString(sql)
		if len(t) > 1 && t[0] == '$' && t[len(t)-1] == '$' {
			if end := strings.Index(sql[len(t):], t); end >= 0 {
				t = sql[:end+2*len(t)]
			}
		}
		sql = sql[len(t):]
		switch {
		case strings.TrimSpace(t) == "", len(t) > 2 && strings.HasPrefix(t, "::"):
		case plainName.MatchString(t):
			all = append(all, t[1:len(t)-1])
		default:
			all = append(all, t)
		}
	}
	return all
}

// parse reads up to a closing bracket, and returns the tokens after it.
func parse(tokens []string, closing string) (nodes []node, rest []string) {
	for len(tokens) > 0 {
		n := node{text: tokens[0]}
		switch tokens = tokens[1:]; n.text {
		case closing:
			return simplify(nodes), tokens
		case "(":
			n.inside, tokens = parse(tokens, ")")
		case "[":
			n.inside, tokens = parse(tokens, "]")
		}
		nodes = append(nodes, n)
	}
	return simplify(nodes), nil
}

func has(nodes []node, text string) bool {
	return slices.ContainsFunc(nodes, func(n node) bool { return n.text == text })
}

// single reports whether nodes are one value: a token, an array or a qualified name.
func single(nodes []node) bool {
	return len(nodes) <= 1 || (len(nodes) == 2 && nodes[0].text == "ARRAY") || (len(nodes) == 3 && nodes[1].text == ".")
}

// simplify drops the parentheses that group nothing, and the names that a server gives to columns that have none.
func simplify(nodes []node) (out []node) {
	and, or := has(nodes, "AND"), has(nodes, "OR")
	for _, n := range nodes {
		merges := (and && !or && has(n.inside, "AND") && !has(n.inside, "OR")) || (or && !and && has(n.inside, "OR") && !has(n.inside, "AND"))
		switch last := len(out) - 1; {
		case n.text == "(" && (single(n.inside) || merges):
			out = append(out, n.inside...)
		case (n.text == `"?column?"` || n.text == "text") && last >= 0 && out[last].text == "AS" && has(nodes, "UNION"):
			out = out[:last]
		default:
			out = append(out, n)
		}
	}
	return out
}

// sources returns the name that the first FROM of each statement gives to its first item.
func sources(nodes []node) (names []string) {
	for i, n := range nodes {
		if n.text != "FROM" && n.text != "UPDATE" {
			continue
		}
		name := ""
		for _, next := range nodes[i+1:] {
			// The server prints keywords, and nothing else that is unquoted, in capitals.
			if next.text == ";" || next.text == "," || (next.text != "ONLY" && next.text[0] >= 'A' && next.text[0] <= 'Z') {
				break
			} else if next.text != "(" {
				name = next.text
			}
		}
		if len(names) == 0 || has(nodes, "ATOMIC") {
			names = append(names, name)
		}
	}
	return names
}

func write(out *strings.Builder, nodes []node, implied []string) {
	for i := 0; i < len(nodes); i++ {
		n := nodes[i]
		if i+1 < len(nodes) && nodes[i+1].text == "." && slices.Contains(implied, n.text) {
			i++
			continue
		}
		out.WriteString(n.text + " ")
		if n.text == "(" || n.text == "[" {
			write(out, n.inside, implied)
			out.WriteString(") ")
		}
	}
}
