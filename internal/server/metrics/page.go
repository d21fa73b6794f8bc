package metrics

import (
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// page collects the families of one scrape. It builds them directly, since a registry would hash,
// check and sort tens of thousands of series that are distinct and ordered already.
type page []*family

// family is one metric and its series.
type family struct {
	dto.MetricFamily
	labels []string
	// last is the latest series. The next one shares what it has in common with it.
	last *dto.Metric
}

// gauge adds a family. Its labels are given in alphabetical order, as a registry would print them.
func (p *page) gauge(name, help string, labels ...string) *family {
	added := &family{MetricFamily: dto.MetricFamily{Name: &name, Help: &help, Type: dto.MetricType_GAUGE.Enum()}, labels: labels}
	*p = append(*p, added)
	return added
}

func (p *page) counter(name, help string, labels ...string) *family {
	added := p.gauge(name, help, labels...)
	added.Type = dto.MetricType_COUNTER.Enum()
	return added
}

// families leaves out those without a series, which the text format cannot express.
func (p *page) families() []*dto.MetricFamily {
	var filled []*dto.MetricFamily
	for _, family := range *p {
		if len(family.Metric) > 0 {
			filled = append(filled, &family.MetricFamily)
		}
	}
	return filled
}

func (f *family) add(value float64, labelValues ...string) {
	series := &dto.Metric{Label: make([]*dto.LabelPair, len(f.labels))}
	for i, text := range labelValues {
		if f.last != nil && f.last.Label[i].GetValue() == text {
			series.Label[i] = f.last.Label[i]
		} else {
			series.Label[i] = &dto.LabelPair{Name: &f.labels[i], Value: new(text)}
		}
	}
	switch {
	case f.GetType() == dto.MetricType_COUNTER:
		series.Counter = &dto.Counter{Value: new(value)}
	case f.last != nil && f.last.Gauge.GetValue() == value:
		series.Gauge = f.last.Gauge
	default:
		series.Gauge = &dto.Gauge{Value: new(value)}
	}
	f.Metric, f.last = append(f.Metric, series), series
}

// cappedSet fills a family whose series say only that something exists. Equal label sets become
// one series, and the first ones offered are kept.
type cappedSet struct {
	family *family
	limit  int
	seen   map[string]struct{}
}

func newCappedSet(family *family, limit int) cappedSet {
	return cappedSet{family, limit, map[string]struct{}{}}
}

func (s cappedSet) offer(labelValues ...string) {
	for i, value := range labelValues {
		labelValues[i] = plain(value)
	}
	key := strings.Join(labelValues, "\x00")
	if _, repeated := s.seen[key]; repeated {
		return
	}
	s.seen[key] = struct{}{}
	if len(s.seen) <= s.limit {
		s.family.add(1, labelValues...)
	}
}

func (s cappedSet) omitted() int { return len(s.seen) - len(s.family.Metric) }
