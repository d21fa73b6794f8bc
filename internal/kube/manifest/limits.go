package manifest

import "fmt"

const (
	// maxInput bounds all inputs together.
	maxInput = 512 << 20
	// maxObject bounds what is parsed in one piece. The API server takes 3 MiB at most.
	maxObject = 32 << 20
	// maxListDepth is low because each List within a List is parsed once more.
	maxListDepth = 4
	// Aliases may add maxObject bytes to one piece, and aliasFactor times the input's size over all pieces.
	// Each YAML node counts as nodeSize bytes plus its text. The library's own limit ignores the text.
	aliasFactor, nodeSize = 32, 32
)

var (
	errObjectSize = fmt.Errorf(
		"one object is larger than the limit of %d MiB (a larger List must be JSON, or block-style YAML without anchors)",
		maxObject>>20)
	errListDepth = fmt.Errorf("nesting of Lists is deeper than the limit of %d levels", maxListDepth)
	errAliases   = fmt.Errorf("aliases expand past the limit of %d MiB", maxObject>>20)
)
