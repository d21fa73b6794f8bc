package main

import (
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/statetimeline"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

const (
	// maxRows keeps a browser responsive on a large cluster. The filters reach the rest.
	maxRows  = 500
	maxLines = 10
)

var capNote = fmt.Sprintf(" At most %d are shown; the filters reach the rest.", maxRows)

func query(expr string) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().RefId("A").Datasource(datasource).Expr(expr)
}

func tooltip(mode common.TooltipDisplayMode) *common.VizTooltipOptionsBuilder {
	return common.NewVizTooltipOptionsBuilder().Mode(mode).Sort(common.SortOrderDescending)
}

// number shows a count, in green if it is zero. With no aggregator it is grey.
func number(title, description, colour, expr string) *stat.PanelBuilder {
	return stat.NewPanelBuilder().Title(title).Description(description).Datasource(datasource).
		Span(6).Height(4).Unit("none").NoValue("unknown").Orientation(common.VizOrientationAuto).
		GraphMode(common.BigValueGraphModeNone).ColorMode(common.BigValueColorModeBackground).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		Thresholds(dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps([]dashboard.Threshold{
			{Color: "gray"}, {Value: new(0.0), Color: "green"}, {Value: new(1.0), Color: colour},
		})).
		WithTarget(query(expr + " or 0 * max(portdrift_start_time_seconds)").Instant())
}

func graph(title, description, unit, legend, expr string) *timeseries.PanelBuilder {
	return timeseries.NewPanelBuilder().Title(title).Description(description).Datasource(datasource).
		Span(8).Height(7).Unit(unit).Min(0).FillOpacity(10).Tooltip(tooltip(common.TooltipDisplayModeMulti)).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).
			DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		WithTarget(query(expr).Range().LegendFormat(legend))
}

func counts(title, description, legend, expr string) *timeseries.PanelBuilder {
	return graph(title, description, "none", legend, expr).Decimals(0).LineInterpolation(common.LineInterpolationStepAfter)
}

// topNodes keeps the nodes with the highest values.
func topNodes(expr string) string { return topK(maxLines, expr, "node") }

// topK groups series by the labels, and keeps the groups with the highest values.
func topK(limit int, expr string, labels ...string) string {
	return fmt.Sprintf("topk(%d, max by (%s) (%s))", limit, strings.Join(labels, ", "), expr)
}

// organize holds the options of Grafana's transformation of that name.
type organize struct {
	Exclude map[string]bool   `json:"excludeByName"`
	Index   map[string]int    `json:"indexByName"`
	Rename  map[string]string `json:"renameByName"`
}

// list has a row for each series at the end of the time range, and a column for each label given.
// Over maxRows, it keeps the highest values.
func list(title, description, expr string, columns ...string) *table.PanelBuilder {
	options := organize{map[string]bool{"Time": true, "Value": true}, map[string]int{}, map[string]string{}}
	for i, column := range columns {
		options.Index[column] = i
		if column == "workload_namespace" {
			options.Rename[column] = "namespace"
		}
	}
	expr = topK(maxRows, expr, columns...)
	return table.NewPanelBuilder().Title(title).Description(description).Datasource(datasource).
		Span(24).Height(9).Unit("string").Filterable(true).
		WithTarget(query(expr).Instant().Format(prometheus.PromQueryFormatTable)).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: options})
}

type dataLink struct {
	Title string `json:"title"`
	URL   string `json:"url"`
}

// linkTo opens the second dashboard, with the named variables set from the row's fields.
func linkTo(title string, fields ...string) dataLink {
	url := "/d/" + nodeUID + "?${__url_time_range}&${datasource:queryparam}"
	for _, field := range fields {
		url += fmt.Sprintf("&var-%s=${__data.fields.%s}", field, field)
	}
	return dataLink{title, url}
}

func links(to ...dataLink) []dashboard.DynamicConfigValue {
	return []dashboard.DynamicConfigValue{{Id: "links", Value: to}}
}

// valueStyle is how a value is shown.
type valueStyle struct{ text, colour string }

func mappings(styles map[string]valueStyle) []dashboard.ValueMapping {
	options := map[string]dashboard.ValueMappingResult{}
	for value, style := range styles {
		options[value] = dashboard.ValueMappingResult{Text: &style.text, Color: &style.colour}
	}
	return []dashboard.ValueMapping{{ValueMap: &dashboard.ValueMap{Type: dashboard.MappingTypeValueToText, Options: options}}}
}

// coloured gives the words in a column their colours.
func coloured(colours map[string]string) []dashboard.DynamicConfigValue {
	styles := map[string]valueStyle{}
	for word, colour := range colours {
		styles[word] = valueStyle{word, colour}
	}
	return []dashboard.DynamicConfigValue{
		{Id: "mappings", Value: mappings(styles)},
		{Id: "color", Value: dashboard.FieldColor{Mode: dashboard.FieldColorModeIdFixed, FixedColor: new("text")}},
		{Id: "custom.cellOptions", Value: common.NewTableColorTextCellOptions()},
	}
}

// timeline has a bar for each series, named by the labels given. The values are keys of styles.
func timeline(title, description, expr string, styles map[string]valueStyle, labels ...string) *statetimeline.PanelBuilder {
	expr = topK(maxRows, expr, labels...)
	return statetimeline.NewPanelBuilder().Title(title).Description(description).Datasource(datasource).
		Span(24).Height(10).Unit("none").Mappings(mappings(styles)).MergeValues(true).NeverSpanNulls().
		Tooltip(tooltip(common.TooltipDisplayModeSingle)).
		ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdFixed).FixedColor("gray")).
		WithTarget(query(expr).Range().LegendFormat("{{" + strings.Join(labels, "}} {{") + "}}"))
}

// presentInStep matches a series that existed at any time in a step, so that a long time range shows short-lived ones.
func presentInStep(selector string) string {
	return fmt.Sprintf("(%s or max_over_time(%s[$__interval]))", selector, selector)
}
