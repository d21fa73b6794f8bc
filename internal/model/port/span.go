package port

import "slices"

// Span is ports as a file names them: 53, 8000-8100, or "ephemeral" for a node's ephemeral range.
type Span struct {
	Range
	Ephemeral bool
}

const ephemeralSpan = "ephemeral"

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Span) UnmarshalText(text []byte) (err error) {
	if *s = (Span{Ephemeral: string(text) == ephemeralSpan}); !s.Ephemeral {
		s.Range, err = ParseRange(string(text))
	}
	return err
}

func (s Span) String() string {
	if s.Ephemeral {
		return ephemeralSpan
	}
	return s.Range.String()
}

// Spans is a set of ports.
type Spans []Span

// Contains reports whether a port, which may lie in its node's ephemeral range, is in any of the spans.
func (spans Spans) Contains(number uint16, ephemeral bool) bool {
	return slices.ContainsFunc(spans, func(s Span) bool { return s.Ephemeral && ephemeral || s.Contains(number) })
}

// Merged returns the same ports as the fewest spans, in order.
func (spans Spans) Merged() Spans {
	var ranges Ranges
	var merged, ephemeral Spans
	for _, s := range spans {
		if s.Ephemeral {
			ephemeral = Spans{s}
		} else {
			ranges = append(ranges, s.Range)
		}
	}
	for _, r := range ranges.Merged() {
		merged = append(merged, Span{Range: r})
	}
	return append(merged, ephemeral...)
}
