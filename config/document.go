package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits, far above any real config. Values and depth are counted with aliases expanded.
const (
	maxFileSize = 1 << 20
	maxValues   = 100_000
	maxDepth    = 32
)

var errEmpty = errors.New("the file is empty: `geotail config suggest KEYSPACE.TABLE` prints a config to start from")

var syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// slips are likely causes of a syntax error, which the parser's own message does not name.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^#\s]`), "this line is indented with a tab: YAML needs spaces"},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{a0}`), "this line has a no-break space, as text from a web page may: type a plain one"},
	{regexp.MustCompile("(?m)^```"), "this line is a Markdown code fence: remove it"},
}

// parseDocument returns the root of the file's one YAML document.
func parseDocument(data []byte, file string) (*yaml.Node, error) {
	whole := place{file: file}
	if len(data) > maxFileSize {
		return nil, whole.errorf("the file is over %s, too large for a config", Size(maxFileSize))
	}
	var root *yaml.Node
	for stream := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := stream.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		switch {
		case err != nil:
			return nil, explainSyntax(err, data, file)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, place{file, document.Line}.errorf("a second YAML document starts here: remove the --- and merge the two")
		default:
			root = document.Content[0]
		}
	}
	if root == nil {
		return nil, whole.errorf("%w", errEmpty)
	}
	if budget := maxValues; !fits(root, maxDepth, &budget) {
		return nil, whole.errorf("with its aliases expanded, the file has over %d values or %d levels", maxValues, maxDepth)
	}
	return root, nil
}

func explainSyntax(err error, data []byte, file string) error {
	at, cause := place{file: file}, err.Error()
	if parts := syntaxError.FindStringSubmatch(cause); parts != nil {
		at.line, _ = strconv.Atoi(parts[1]) // zero when the parser names no line
		cause = parts[2]
	}
	for _, slip := range slips {
		if found := slip.pattern.FindIndex(data); found != nil {
			at.line = 1 + bytes.Count(data[:found[0]], []byte("\n"))
			return at.errorf("%s", slip.advice)
		}
	}
	switch {
	case strings.HasPrefix(cause, "unknown anchor"):
		// The parser's message quotes the name, which may be a password that starts with a star.
		return at.errorf("a value starts with * but names no anchor: put it in quotes")
	case strings.Contains(cause, "UTF-8"):
		return at.errorf("%s: save the file as UTF-8", cause)
	}
	return at.errorf("not valid YAML: %s; check the indentation and quotes here and just below", cause)
}

func fits(n *yaml.Node, depth int, budget *int) bool {
	if *budget--; *budget < 0 || depth == 0 {
		return false
	}
	for _, child := range follow(n).Content {
		if !fits(child, depth-1, budget) {
			return false
		}
	}
	return true
}

func follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
