package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// batchSize is how much of a List is parsed at a time. The parser's tree is some 30 times as large.
const batchSize = 128 << 10

// yamlDocument gathers the lines of one document. The parser can only take a document whole, so a
// long block of top-level items is given to it in batches, each under the lines that precede them.
type yamlDocument struct {
	document
	text []byte
	// begun is false while there have been only comments and blank lines.
	begun bool
	// firstLine is that of text in the source.
	firstLine int
	// head is the length of text up to the first item, or zero before that.
	head, headLines int
	// itemIndent is the column of the items' dashes.
	itemIndent int
	place      place
	// parsedLines counts the lines of earlier batches, which text no longer holds.
	parsedLines int
	// anchors are those of earlier batches.
	anchors map[string]*yaml.Node
}

// place is where a line lies in relation to the top-level items.
type place uint8

const (
	beforeItems place = iota
	atItemsKey
	amongItems
	afterItems
)

var (
	marker   = regexp.MustCompile(`^(?:---|\.\.\.)(?:\s|$)`)
	itemsKey = regexp.MustCompile(`^["']?items["']?:\s*(?:#.*)?$`)
)

func (r *reader) readYAML(text io.Reader) error {
	lines := bufio.NewScanner(fullReads{text})
	lines.Buffer(nil, maxObject)
	lines.Split(splitLines)
	doc := &yamlDocument{document: document{reader: r}, firstLine: 1}
	for number := 1; lines.Scan(); number++ {
		// Files that were joined with cat keep their byte order marks.
		line := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))
		r.allowance += aliasFactor * (len(line) + 1)
		if len(line) >= 3 && line[0] == line[2] && marker.Match(line) {
			if err := doc.parse(true); err != nil {
				return err
			}
			doc = &yamlDocument{document: document{reader: r}, firstLine: number, text: doc.text[:0]}
			if line[0] == '.' {
				line = nil
			}
		}
		if err := doc.addLine(line); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errObjectSize
	} else if lines.Err() != nil {
		return withoutPath(lines.Err())
	}
	return doc.parse(true)
}

// fullReads keeps a long line from taking quadratic time: a Scanner searches its whole buffer after
// each read.
type fullReads struct{ io.Reader }

func (r fullReads) Read(p []byte) (int, error) {
	n, err := io.ReadFull(r.Reader, p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}

// splitLines ends a line at LF, CRLF or a lone CR, as YAML does.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for i, char := range data {
		switch {
		case char > '\r':
		case char == '\n':
			return i + 1, data[:i], nil
		case char == '\r' && i+1 < len(data) && data[i+1] != '\n':
			return i + 1, data[:i], nil
		case char == '\r' && i+1 < len(data):
			return i + 2, data[:i], nil
		}
	}
	return bufio.ScanLines(data, atEOF)
}

func (d *yamlDocument) addLine(line []byte) error {
	content := bytes.TrimLeft(line, " \t")
	switch {
	case len(content) == 0 || content[0] == '#':
	case !d.begun && line[0] == '%':
		line = nil // A directive belongs to the next document, and changes nothing here.
	default:
		if !d.begun {
			d.begun = true
			d.reader.document++
		}
		if err := d.follow(content, len(line)-len(content)); err != nil {
			return err
		}
	}
	if d.text = append(append(d.text, line...), '\n'); len(d.text) > maxObject {
		return errObjectSize
	}
	return nil
}

// follow tracks the top-level items, and parses a batch when another item begins after it.
func (d *yamlDocument) follow(content []byte, indent int) error {
	dash := content[0] == '-' && (len(content) == 1 || content[1] == ' ')
	switch {
	case d.place == beforeItems && indent == 0 && itemsKey.Match(content):
		d.place = atItemsKey
	case d.place == atItemsKey && dash:
		d.place, d.itemIndent = amongItems, indent
		d.head, d.headLines = len(d.text), bytes.Count(d.text, []byte{'\n'})
	case d.place == amongItems && indent == d.itemIndent && dash:
		if len(d.text) > 2*d.head+batchSize {
			err := d.parse(false)
			d.parsedLines += bytes.Count(d.text[d.head:], []byte{'\n'})
			d.text = d.text[:d.head]
			return err
		}
	case d.place == atItemsKey, d.place == amongItems && indent <= d.itemIndent:
		d.place = afterItems
	}
	return nil
}
