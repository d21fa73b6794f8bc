package manifest

import "fmt"

const (
	// maxInput bounds all inputs together.
	maxInput = 512 << 20
	// maxObject bounds what is parsed in one piece. The API server takes 3 MiB at most.
	maxObject = 32 << 20
	maxDepth  = 200
	// maxListDepth is low because each List within a List is parsed once more.
	maxListDepth = 4
	// Aliases may expand the input to aliasAllowance plus aliasFactor times its size.
	aliasAllowance, aliasFactor = 16 << 20, 8
)

var (
	errObjectSize = fmt.Errorf("one object is larger than the limit of %d MiB (a larger List must be JSON or block-style YAML)", maxObject>>20)
	errDepth      = fmt.Errorf("nesting is deeper than the limit of %d levels", maxDepth)
	errListDepth  = fmt.Errorf("nesting of Lists is deeper than the limit of %d levels", maxListDepth)
	errAliases    = fmt.Errorf("aliases expand past the limit of %d MiB plus %d times the input", aliasAllowance>>20, aliasFactor)
)
