// Command portdrift says why a host port cannot be used, and where what pods declare differs from
// what nodes hold. Installed as kubectl-portdrift, it is a kubectl plugin.
package main

import (
	"os"

	"github.com/portdrift/portdrift/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
