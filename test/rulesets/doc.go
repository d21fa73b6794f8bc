// Package rulesets loads random rule sets into a real kernel, sends real packets, and compares who gets each with
// what portdrift predicts. It needs root.
//
// PORTDRIFT_TEST_SEED chooses other rule sets, and PORTDRIFT_TEST_RULESETS says how many each backend gets. A failure
// is printed with the fewest rules that still show it.
package rulesets
