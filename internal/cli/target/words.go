package target

import "strings"

// role is what a word says about an address near it. A word may have several.
type role uint16

const (
	// filler may stand between a verb, its address and its error.
	filler role = 1 << iota
	preposition
	verb
	// errorWord is part of the text of an errno, and failWord says only that something went wrong.
	errorWord
	failWord
	protocolWord
	// afterLabel may stand between "port" and its number.
	afterLabel
	// peerWord comes before the address of somebody else.
	peerWord
	// counter comes before a number that is no port.
	counter

	// The rest tell what a line near an error is about.
	startWord
	runWord
	retryWord
	// sideWord names a listener beside the main one, and holderWord whoever has the port.
	sideWord
	holderWord
	// trafficWord shows that a line is about something else than a listener that is being opened.
	trafficWord
)

// roles has no word of four or more hexadecimal digits, which shapeOf takes for an id.
var roles = rolesOf(map[role]string{
	filler: "a the was are has been of with and or t not requested operation provided specified given this " +
		"host hostname socket sockets sock server service addr address addresses local localaddress endpoint interface " +
		"url uri ip ipv inet af sa sin family pton flowinfo htonl htons reason cause msg errmsg message " +
		"http https ws wss grpc tls ssl stream dgram info warn warning debug level os errno err code unix path sun file " +
		"create open start while by",
	filler | preposition: "to on for at",
	verb:                 "bind binding listen listening listener bindexception binderror serversocket",
	filler | errorWord: "use bound used allocated eaddrinuse addrinuse wsaeaddrinuse taken occupied busy permission " +
		"denied permitted eacces eperm permissiondenied assign available eaddrnotavail addrnotavailable",
	filler | failWord:     "failed fail failure error cannot can could couldn unable problem exception fatal",
	filler | protocolWord: "tcp udp sctp tcpv udpv",
	filler | afterLabel:   "s number no range is invalid value already in use bound",
	peerWord: "from by via peer client remote upstream backend target destination dst dest dial dialing connect " +
		"connecting connected ldap ldaps get post put request reach",
	counter: "errno err error code status pid tid uid gid fd line backlog thread worker id attempt retry version rc ret",
	startWord: "start starting bind binding launching opening creating initializing initialized initialize " +
		"attempting trying run serve listen",
	runWord:    "listening serving running started",
	holderWord: "another other already",
	retryWord:  "trying attempting retrying",
	sideWord:   "metrics health healthz debugger dt pprof prometheus jmx admin inspector",
	trafficWord: "get post put head connect connecting connected dial dialing request response accepted peer client " +
		"upstream backend remote database db refused timeout sending forwarding successfully bound instead fallback " +
		"falling volume mount cache waiting reach getenv environ stopped stopping closed closing",
})

func rolesOf(lists map[role]string) map[string]role {
	roles := map[string]role{}
	for role, words := range lists {
		for word := range strings.FieldsSeq(words) {
			roles[word] |= role
		}
	}
	return roles
}

// roleOf ignores a digit at the end, as in "tcp6".
func roleOf(word string) role {
	if isDigit(word[len(word)-1]) {
		word = word[:len(word)-1]
	}
	if isPortWord(word) {
		return filler
	}
	return roles[word]
}

// isPortWord accepts "port", "ports" and compounds such as "nodeport", but not "report".
func isPortWord(word string) bool {
	stem, found := strings.CutSuffix(strings.TrimSuffix(word, "s"), "port")
	return found && !endsInAny(stem, "re", "sup", "trans", "ex", "im", "pass", "view", "tele", "air", "reuse",
		"target", "remote", "dst", "dest")
}
