//go:build linux

package netfilter

import "slices"

// value is the operand's, where it is the same for all the packets.
func (f *frame) value(o operand, p *packets) (value number, known bool) {
	size := int(o.size)
	if o.field == mapValue {
		if f.found == nil || int(o.offset)+size > len(f.found.value) {
			return number{}, false
		}
		value = numberOf(f.found.value[o.offset:][:size])
	} else {
		whole, width, known := p.fixed(o.field, f.table.Family)
		if !known {
			return number{}, false
		}
		// A register is filled with zeros past a short field.
		value = whole.shiftRight(8 * max(0, width-size)).shiftLeft(8 * max(0, size-width))
	}
	value = value.and(o.mask).xor(o.xor)
	if o.reversed {
		raw := value.bytes(size)
		slices.Reverse(raw)
		value = numberOf(raw)
	}
	return value, true
}

// widen turns values of the operand into those of its whole field. That takes a mask that is a prefix.
func (o operand) widen(values spans, width int) (whole spans, ok bool) {
	size := int(o.size)
	dropped := o.mask.xor(ones(8 * size))
	if o.reversed || o.xor != (number{}) || size > width || dropped.and(dropped.plus(one)) != (number{}) {
		return nil, false
	}
	if size == width && dropped == (number{}) {
		return values, true
	}
	shift := 8 * (width - size)
	for _, s := range values {
		from := s.from.and(o.mask)
		if from != s.from && s.from.or(dropped).less(s.to) {
			from = s.from.or(dropped).plus(one)
		} else if from != s.from {
			continue
		}
		whole = whole.extend(span{from.shiftLeft(shift), s.to.or(dropped).shiftLeft(shift).or(ones(shift))})
	}
	return whole, true
}

// answer is whether packets match.
type answer uint8

const (
	no answer = iota
	yes
	// some means that the packets can be divided.
	some
	perhaps
)

// ask says whether the packets match. With some, it gives the values of the test's field that do not invert.
func (f *frame) ask(t *test, p *packets) (answer, spans) {
	if t.ifTracked && p.tracking != isNew {
		return yes, nil
	}
	matches := func(among bool) answer {
		if among != t.invert {
			return yes
		}
		return no
	}
	if value, known := f.value(t.operand, p); known {
		return matches(t.values.contains(value)), nil
	}
	have, width, varies := p.varying(t.field, f.table.Family)
	if !varies {
		return perhaps, nil
	}
	switch values, ok := t.widen(t.values, width); {
	case !ok:
		return perhaps, nil
	case !have.meets(values):
		return matches(false), nil
	case values.covers(have):
		return matches(true), nil
	case t.field == sourcePort:
		return perhaps, nil
	default:
		return some, values
	}
}

// maxChances is how many of a Service's endpoints are followed, beside its last.
const maxChances = 8

// narrow keeps the packets that match, and passes on the others. Those that may match go both ways.
func (f *frame) narrow(t *test, p *packets, others func(packets)) bool {
	switch result, values := f.ask(t, p); {
	case result == yes:
	case result == no, result == perhaps && t.field == chance && !f.takeChance():
		others(*p)
		return false
	case result == perhaps:
		others(*p)
		if t.field != chance {
			p.doubt = f.here()
		}
	default:
		have, _, _ := p.varying(t.field, f.table.Family)
		in, out := have.divide(values)
		if t.invert {
			in, out = out, in
		}
		f.spend(len(have))
		others(p.with(t.field, out))
		*p = p.with(t.field, in)
	}
	return true
}

func (f *frame) takeChance() bool {
	f.chances++
	return f.chances <= maxChances || f.listing != nil
}

func (t test) apply(f *frame, p *packets, _ []operation) bool { return f.narrow(&t, p, f.pass) }

func (a anyOf) apply(f *frame, p *packets, rest []operation) bool {
	return f.narrow(&a[0], p, func(others packets) {
		if f.narrow(&a[1], &others, f.pass) {
			f.execute(rest, others)
		}
	})
}

// cannotMatch spares most rules the dividing and merging of packets, and the reading of their sets.
func (f *frame) cannotMatch(r *rule, p *packets) bool {
	for _, o := range r.operations {
		switch o := o.(type) {
		case test:
			if result, _ := f.ask(&o, p); result == no {
				return true
			}
		case anyOf, ipsetLookup:
		case lookup:
			if o.isMap {
				return false
			}
		default:
			return false
		}
	}
	return false
}

func (l lookup) apply(f *frame, p *packets, rest []operation) bool {
	return f.lookUp(l, f.table.set(l.set), p, rest)
}

func (l ipsetLookup) apply(f *frame, p *packets, rest []operation) bool {
	found := f.ipsets.get(l.index)
	if found == nil {
		return undecided.apply(f, p, rest)
	}
	key, fits := found.key(l, f.table.Family)
	if !fits {
		return always(l.invert).apply(f, p, rest)
	}
	return f.lookUp(lookup{key: key, invert: l.invert}, &found.set, p, rest)
}

// lookUp takes nil for a set that could not be read.
func (f *frame) lookUp(l lookup, s *set, p *packets, rest []operation) bool {
	if s != nil {
		l.key = slices.DeleteFunc(slices.Clone(l.key), func(k part) bool { return k.at+int(k.size) > s.keySize })
	}
	switch {
	case s == nil || len(l.key) == 0:
		f.found = nil
		if matched := undecided.apply(f, p, rest); !l.hasVerdict {
			return matched
		}
		return verdict{kind: divert}.apply(f, p, rest)
	case len(l.key) == 1 && !l.isMap && s.catchAll == nil && len(s.elements) > 0:
		if s.values == nil {
			list := make([]span, len(s.elements))
			for i := range s.elements {
				list[i] = s.elements[i].within(l.key[0])
			}
			s.values = spansOf(list)
		}
		return test{operand: l.key[0].operand, values: s.values, invert: l.invert}.apply(f, p, rest)
	}
	take := func(e *element, matched packets) {
		switch f.found = e; {
		case l.invert:
			f.pass(matched)
		case !l.hasVerdict || e.verdict.apply(f, &matched, rest):
			f.execute(rest, matched)
		}
	}
	if l.isMap && !l.hasVerdict {
		f.foundIn = l.set
	}
	missing := f.eachElement(l, s, *p, take)
	for _, others := range missing {
		if s.catchAll != nil {
			take(s.catchAll, others)
		} else if l.invert {
			f.execute(rest, others)
		} else {
			f.pass(others)
		}
	}
	return false
}

func (e *element) within(k part) span {
	return span{numberOf(e.low[k.at:][:k.size]), numberOf(e.high[k.at:][:k.size])}
}

// eachElement hands each element its packets, and returns those that none has.
func (f *frame) eachElement(l lookup, s *set, p packets, take func(*element, packets)) []packets {
	// A map that deals connections out has an element for every number.
	if l.isMap && len(l.key) == 1 && l.key[0].field == chance && len(s.elements) > 0 {
		for i := range s.elements[:min(len(s.elements), maxChances)] {
			take(&s.elements[i], p)
		}
		return nil
	}
	// A listing takes nothing away from later rules, and so need not divide the packets for a map of targets.
	keepsAll := f.listing != nil && l.isMap && !l.hasVerdict
	missing, tests := []packets{p}, make([]test, len(l.key))
	for k := range tests {
		tests[k] = test{operand: l.key[k].operand, values: make(spans, 1)}
	}
	for i := 0; i < len(s.elements) && f.spend(len(missing)); i++ {
		for k := range tests {
			tests[k].values[0] = s.elements[i].within(l.key[k])
		}
		var next []packets
		keep := func(others packets) { next = append(next, others) }
		misses := func(p packets) bool {
			return slices.ContainsFunc(tests, func(t test) bool { result, _ := f.ask(&t, &p); return result == no })
		}
		if !slices.ContainsFunc(missing, func(p packets) bool { return !misses(p) }) {
			continue
		}
		for _, p := range missing {
			if misses(p) {
				keep(p)
			} else if !slices.ContainsFunc(tests, func(t test) bool { return !f.narrow(&t, &p, keep) }) {
				take(&s.elements[i], p)
			}
		}
		if !keepsAll {
			missing = f.merged(next)
		}
	}
	return missing
}
