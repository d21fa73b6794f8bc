package wording

// Why a manifest was not judged.
var (
	UnreadKind = define("unread-kind",
		"${name} uses host ports or the host network, and is of a kind that cannot be checked")
	UnreadFields = define("unread-fields",
		"${name} uses host ports or the host network outside its pod template, where they cannot be checked")
)
