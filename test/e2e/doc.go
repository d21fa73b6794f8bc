// Package e2e tests portdrift from outside: it installs the chart on a real cluster (see
// test/lab), stages real faults there, and asks the real command. Its tests carry the build tag
// e2e, and `make e2e` runs them.
package e2e
