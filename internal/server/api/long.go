package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/portdrift/portdrift/internal/model/report"
)

// item is what an answer may list a hundred thousand of.
type item interface {
	*report.Finding | report.Entry
}

const bufferSize = 64 << 10

func encodeDrift(w io.Writer, body report.Drift) error { return encodeLong(w, &body, &body.Findings) }

func encodePorts(w io.Writer, body report.Ports) error { return encodeLong(w, &body, &body.Ports) }

// encodeLong writes a body whose first list is long, one item at a time. The encoder alone would
// hold all of the text in memory, twice over.
func encodeLong[R reply, T item](w io.Writer, body *R, list *[]T) error {
	items := *list
	*list = []T{}
	frame, err := json.Marshal(body)
	if err != nil {
		return err
	}
	inside := bytes.Index(frame, []byte("[]")) + 1
	// The buffer keeps its first error, and returns it from each later call.
	out := bufio.NewWriterSize(w, bufferSize)
	_, _ = out.Write(frame[:inside])
	encoder := json.NewEncoder(out)
	for i := range items {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		if err := encoder.Encode(&items[i]); err != nil {
			return err
		}
	}
	_, _ = out.Write(append(frame[inside:], '\n'))
	return out.Flush()
}

func decodeDrift(r io.Reader, body *report.Drift) error {
	return decodeLong(r, body, "findings", &body.Findings)
}

func decodePorts(r io.Reader, body *report.Ports) error {
	return decodeLong(r, body, "ports", &body.Ports)
}

// decodeLong reads the named list one item at a time, while the aggregator is still writing it. The
// decoder alone would wait for the last byte before it began.
func decodeLong[R reply, T item](r io.Reader, body *R, name string, list *[]T) error {
	decoder, frame := json.NewDecoder(bufio.NewReaderSize(r, bufferSize)), map[string]json.RawMessage{}
	err := within(decoder, '{', func() error {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if key == name {
			return decodeItems(decoder, list)
		}
		var value json.RawMessage
		err = decoder.Decode(&value)
		frame[key] = value
		return err
	})
	if err != nil {
		return err
	}
	rest, err := json.Marshal(frame)
	if err != nil {
		return err
	}
	return json.Unmarshal(rest, body)
}

func decodeItems[T item](decoder *json.Decoder, list *[]T) error {
	*list = []T{}
	return within(decoder, '[', func() error {
		var next T
		*list = append(*list, next)
		return decoder.Decode(&(*list)[len(*list)-1])
	})
}

// within calls member for each member of the object or array that comes next.
func within(decoder *json.Decoder, opening json.Delim, member func() error) error {
	if token, err := decoder.Token(); err != nil {
		return err
	} else if token != opening {
		return fmt.Errorf("%v stands in place of %v", token, opening)
	}
	for decoder.More() {
		if err := member(); err != nil {
			return err
		}
	}
	// More is also false where the text breaks off, and then there is no closing token.
	_, err := decoder.Token()
	return err
}
