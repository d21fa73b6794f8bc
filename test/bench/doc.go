// Package bench measures the node's side of portdrift beside its peers, in one run and in namespaces
// of its own. It needs root and the programs in bin/: run it with make bench. It prints figures and
// their targets, and fails only if an answer is wrong.
package bench
