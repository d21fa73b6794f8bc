package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// sniffSize is how much of a source decides whether it is JSON.
const sniffSize = 64 << 10

// isJSON tells JSON from YAML that begins with a brace, such as flow style or a Helm template.
func isJSON(start []byte) bool {
	if start = bytes.TrimSpace(start); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return false
	}
	for values := json.NewDecoder(bytes.NewReader(start)); ; {
		if err := values.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		}
	}
}

// jsonStream reads values that follow one another, and the items of a list one at a time.
type jsonStream struct {
	*json.Decoder
	window io.LimitedReader
}

func (r *reader) readJSON(text io.Reader) error {
	stream := &jsonStream{window: io.LimitedReader{R: text, N: maxObject}}
	stream.Decoder = json.NewDecoder(&stream.window)
	for {
		stream.window.N = maxObject
		opening, err := stream.Token()
		if errors.Is(err, io.EOF) && stream.window.N > 0 {
			return nil
		}
		r.document++
		if err == nil {
			err = stream.document(&document{reader: r}, opening)
		}
		_, syntax := errors.AsType[*json.SyntaxError](err)
		switch {
		case err == nil:
		case stream.window.N == 0:
			return errObjectSize
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the JSON ends too early: was it cut short?")
		case syntax:
			return fmt.Errorf("bad JSON after byte %d: %w", stream.InputOffset(), err)
		default:
			return err
		}
	}
}

func (s *jsonStream) document(doc *document, opening json.Token) error {
	if opening == json.Delim('[') {
		if err := s.items(doc); err != nil {
			return err
		}
		return doc.finish(nil)
	}
	if opening != json.Delim('{') {
		return errNoObject
	}
	rest, listed := []byte{'{'}, false
	for s.More() {
		token, err := s.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		var value json.RawMessage
		switch {
		case key != "items":
			err = s.Decode(&value)
		case listed:
			err = errors.New(`duplicate key "items"`)
		default:
			listed, value = true, json.RawMessage("null")
			if token, err = s.Token(); token == json.Delim('[') {
				err = s.items(doc)
			} else if token != nil {
				err = errItems
			}
		}
		if err != nil {
			return err
		}
		rest = append(append(append(appendString(rest, key), ':'), value...), ',')
	}
	if _, err := s.Token(); err != nil {
		return err
	}
	return doc.finish(closeWith(rest, '}'))
}

// items reads an array whose opening bracket has been read.
func (s *jsonStream) items(doc *document) error {
	var item json.RawMessage
	for s.More() {
		s.window.N = maxObject
		if err := s.Decode(&item); err != nil {
			return err
		}
		if err := doc.item(item); err != nil {
			return err
		}
	}
	_, err := s.Token()
	return err
}

// closeWith ends an object or array whose every member is followed by a comma.
func closeWith(text []byte, bracket byte) []byte {
	return append(bytes.TrimSuffix(text, []byte{','}), bracket)
}

func appendString(out []byte, text string) []byte {
	for i := range len(text) {
		if char := text[i]; char < ' ' || char == '"' || char == '\\' {
			quoted, _ := json.Marshal(text) // A string always has a JSON form.
			return append(out, quoted...)
		}
	}
	return append(append(append(out, '"'), text...), '"')
}
