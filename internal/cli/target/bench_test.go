package target

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// logOf repeats a line up to 2 MiB. "#" stands for a number and "@" for an id, which differ each time.
func logOf(line string) string {
	var log strings.Builder
	for i := 0; log.Len() < 2<<20; i++ {
		id := fmt.Sprintf("%016x", uint64(i)*0x9e3779b97f4a7c15)
		log.WriteString(strings.NewReplacer("#", fmt.Sprintf("%06d", i), "@", id).Replace(line) + "\n")
	}
	return log.String() + "listen tcp :80: bind: address already in use\n"
}

// BenchmarkParseLog gives each log's time for a byte as a multiple of a plain log's, taken in turns.
func BenchmarkParseLog(b *testing.B) {
	const stamp = "2026-01-02T10:11:12.#Z "
	// No two lines with a name have the same shape, so only the filter can make them fast.
	const named = stamp + "x@ "
	plain := logOf(named + "INFO request # from 10.0.0.7:41234 was served in 12ms with status 200")
	for _, test := range []struct{ name, line string }{
		{"listen", named + "INFO listen queue of worker # has 12 entries on 10.0.0.7:8080"},
		{"listening", named + "INFO worker # is listening on 0.0.0.0:8080"},
		{"listener failed", named + "WARN listener # failed to read from 10.0.0.7:41234: cannot parse"},
		{"bind", named + "INFO ldap bind for user # from 10.0.0.7:41234 succeeded"},
		{"binding denied", named + "WARN rolebinding # of 10.0.0.7:41234: permission denied"},
		{"in use", named + "INFO pool # reports 12 connections in use, for address 10.0.0.7:5432"},
		{"allocated", named + "INFO allocated # bytes for the request from 10.0.0.7:41234"},
		{"nodes", named + "INFO synced # node(s), and 12 nodes are available"},
		{"predicate", named + "DEBUG pushed predicate # down to the scan, which failed over"},
		{"free ports", named + "INFO the relay has # free ports left"},
		{"JSON", `{"log":"{\"level\":\"info\",\"msg\":\"listening on 0.0.0.0:8080\",\"id\":#}\n","time":"` + named + `"}`},
		{"colour", named + "\x1b[32mINFO\x1b[0m worker # is \x1b[1mlistening\x1b[0m on 0.0.0.0:8080"},
		{"identical errors", "listen tcp :9100: bind: address already in use"},
		{"stamped errors", stamp + "FATAL listen tcp :9100: bind: address already in use"},
		{"JSON errors", `{"level":"error","error":"listen tcp :9100: bind: address already in use","time":"` + stamp + `"}`},
		{"errors with ids", stamp + "trace=@ Bind for 0.0.0.0:80 failed: port is already allocated"},
		{"errors with names", stamp + "pod=web-x@ Bind for 0.0.0.0:80 failed: port is already allocated"},
		{"errors with no port", stamp + "java.net.BindException: Address already in use"},
		{"ports nearby", stamp + "Starting server on :8080\n" + stamp + "OSError: [Errno 98] Address already in use"},
		{"stack traces", stamp + "java.net.BindException: Address already in use" + strings.Repeat("\n\tat a.b.Server.start(Server.java:#)", 20)},
		{"scheduling", stamp + "0/3 nodes are available: 3 node(s) didn't have free ports for the requested pod ports."},
	} {
		b.Run(test.name, func(b *testing.B) {
			var seconds [2]float64
			log := logOf(test.line)
			for b.Loop() {
				for i, text := range []string{plain, log} {
					began := time.Now()
					if _, err := ParseLog(strings.NewReader(text)); err != nil {
						b.Fatal(err)
					}
					seconds[i] += time.Since(began).Seconds()
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(seconds[1]/seconds[0], "x-plain")
			b.ReportMetric(float64(b.N*len(log))/seconds[1]/(1<<20), "MiB/s")
		})
	}
}
