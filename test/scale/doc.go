// Package scale measures the real aggregator under simulated agents, which use the real stream with
// TLS and token review. It needs bin/portdrift-aggregator: run it with make scale. It prints figures
// and their targets, and fails only if an answer is wrong or something leaks.
package scale
