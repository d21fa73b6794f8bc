package manifest

import (
	"bufio"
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
	start = bytes.TrimSpace(start)
	if len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return false
	}
	values := json.NewDecoder(bytes.NewReader(start))
	for {
		if err := values.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		}
	}
}

// jsonStream reads documents that follow one another, and cuts out their items one at a time.
type jsonStream struct {
	*reader
	decoder *json.Decoder
	// window limits the size of one object.
	window *io.LimitedReader
	// items are those of the current document.
	items []entry
}

func (r *reader) readJSON(text *bufio.Reader) error {
	window := &io.LimitedReader{R: text, N: maxObject}
	s := &jsonStream{reader: r, decoder: json.NewDecoder(window), window: window}
	s.decoder.UseNumber()
	for {
		window.N = maxObject
		s.items = nil
		first, err := s.decoder.Token()
		if errors.Is(err, io.EOF) && window.N > 0 {
			return nil
		}
		r.document++
		var raw []byte
		if err == nil {
			raw, err = s.readValue(first, true)
		}
		switch {
		case err == nil:
		case errors.Is(err, errInputSize):
			return err
		case window.N == 0:
			return errObjectSize
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the JSON ends too early: was it cut short?")
		default:
			return fmt.Errorf("bad JSON after byte %d: %w", s.decoder.InputOffset(), err)
		}
		if err := r.add(r.newDocument(raw), s.items, 0); err != nil {
			return err
		}
	}
}

// readValue reads a document, or the value of its "items", after the first token. An array is
// returned empty, and its elements go to s.items.
func (s *jsonStream) readValue(first json.Token, isDocument bool) ([]byte, error) {
	switch first {
	case json.Delim('['):
		return []byte("[]"), s.readItems()
	case json.Delim('{'):
		return s.readObject(isDocument)
	}
	return json.Marshal(first)
}

func (s *jsonStream) readObject(isDocument bool) ([]byte, error) {
	var members [][]byte
	for s.decoder.More() {
		key, err := s.decoder.Token()
		if err != nil {
			return nil, err
		}
		var value json.RawMessage
		var first json.Token
		if !isDocument || key != "items" {
			err = s.decoder.Decode(&value)
		} else if first, err = s.decoder.Token(); err == nil {
			value, err = s.readValue(first, false)
		}
		if err != nil {
			return nil, err
		}
		quoted, _ := json.Marshal(key) // A key is always a string.
		members = append(members, fmt.Appendf(nil, "%s:%s", quoted, value))
	}
	_, err := s.decoder.Token()
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), err
}

func (s *jsonStream) readItems() error {
	var item json.RawMessage
	for s.decoder.More() {
		s.window.N = maxObject
		if err := s.decoder.Decode(&item); err != nil {
			return err
		}
		s.items = append(s.items, s.newEntry(item))
	}
	_, err := s.decoder.Token()
	return err
}
