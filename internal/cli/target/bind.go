package target

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/port"
)

// maxPortToInUse is the most characters between "port" and "in use", as in inUse.
const maxPortToInUse = 30

// The patterns of this file read lower-case text. What they match must pass mayBeBindError, and they must
// not tell apart what shapeOf blanks out.
const (
	protocolWord = `(?:tcp|udp|sctp)(?:v?[46])?`
	inUse        = `address (?:is )?(?:already )?in use|e?addrinuse|already allocated|` +
		`port\b.{0,30}\bin use|connection in use|only one usage of each socket`
	otherErrno = `permission denied|eacces|(?:cannot|can't) assign requested address|address not available|eaddrnotavail`
	// filler is what programs put between the verb and the address.
	filler = `(?:[:,]? +(?:to|on|for|at|the|a|host|port|socket|server|listener|addr|address|local|failed|` +
		protocolWord + `|` + inUse + `|` + otherErrno + `|\([^()]*\)))*`
	verb     = `\b(?:listen(?:ing)?|bind(?:ing)?|bindexception)(?:\(2?\))?`
	literal  = `\d+\.\d+\.\d+\.\d+(?:%[\w.-]+)?|\[[0-9a-f:.]+(?:%[\w.-]+)?\]`
	anyHost  = literal + `|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*|\*|[a-z][a-z0-9.-]*|`
	portTail = `(?P<port>\d+)\b(?:/` + protocolWord + `)?`
)

var (
	inUseText = regexp.MustCompile(inUse)
	// These errors have many causes, and count only in a line that also says "bind" or "listen".
	otherText   = regexp.MustCompile(verb + `.*(?:` + otherErrno + `)|(?:` + otherErrno + `).*\bbind\b`)
	failureText = regexp.MustCompile(`(?:cannot|can't|could not|couldn't|failed to|unable to|error while attempting to) ` +
		`(?:bind|listen)|bind\(\) to .* failed|bindexception`)
	// certainFailure matches a failed bind even if the line names no port.
	certainFailure = regexp.MustCompile(inUse + `|bindexception|\bbind(?:\(\))?:? (?:failed: )?(?:` + otherErrno + `)`)

	protocolText = regexp.MustCompile(`(?:^|[^\w./-]|\d/)(tcp|udp|sctp)(?:v?([46]))?(?:$|[^\w.-])`)
	// Node's listen and asyncio's create_server make only stream sockets.
	streamText = regexp.MustCompile(`listen e(?:addr|acces)|attempting to bind on address \(`)
	goListen   = regexp.MustCompile(`^listen (?:tcp|udp) `)
	deniedText = regexp.MustCompile(`permission denied|eacces`)
	sourceFile = regexp.MustCompile(`\.(?:go|c|cc|cpp|h|py|js|ts|java|rs|rb|cfg|conf|ya?ml)$`)
)

// addressFormat is one way in which programs print an address and port.
type addressFormat struct {
	*regexp.Regexp
	// needsInUse marks a format that has no verb, and so counts only where the line says "in use".
	needsInUse bool
}

// addressFormats are tried in order, and the first that matches is used.
var addressFormats = []addressFormat{
	// Docker names the container's address and port after the host's.
	{Regexp: regexp.MustCompile(`host port for (?P<host>` + literal + `|::):(?P<port>\d*):\S+:\d+/` + protocolWord)},
	// Python prints a tuple.
	{Regexp: regexp.MustCompile(`\(['"](?P<host>[^'"]*)['"], (?P<port>\d+)[,)]`)},
	// Java prints "name/address", and HAProxy brackets the port too.
	{Regexp: regexp.MustCompile(verb + filler +
		`[:,]? +['"(\[]??(?:[a-z]+://|[\w.:-]*/)?(?P<host>` + anyHost + `):` + portTail)},
	// sshd puts the port first, and Ruby the address.
	{Regexp: regexp.MustCompile(`bind to port (?P<port>\d+) on (?P<host>\S+) failed`)},
	{Regexp: regexp.MustCompile(verb + filler +
		`(?: +['"]?(?P<host>` + literal + `|::)['"]?,?)? port:? ` + portTail)},
	{Regexp: regexp.MustCompile(`(?:` + protocolWord + ` )?\bport(?:\(s\))?"?[ :=]+['"]?` + portTail), needsInUse: true},
	// Go writes an outgoing connection as "local->remote".
	{Regexp: regexp.MustCompile(`(?:^|[^\w.:>])(?P<host>` + literal + `|::|\*|localhost):` +
		portTail), needsInUse: true},
}

// parseBinds finds the failed binds that a lower-case line names, and the spans that it took for addresses.
// failed is also true for a bind error that names no port.
func parseBinds(line string) (binds []port.Bind, addresses []span, failed bool) {
	saysInUse := inUseText.MatchString(line)
	if !saysInUse && !otherText.MatchString(line) && !failureText.MatchString(line) {
		return nil, nil, false
	}
	for _, format := range addressFormats {
		if format.needsInUse && !saysInUse {
			break
		}
		for _, indexes := range format.FindAllStringSubmatchIndex(line, maxBinds) {
			addresses = append(addresses, span{indexes[0], indexes[1]})
			if bind, ok := format.bind(line, submatches(line, indexes)); ok {
				binds = append(binds, bind)
			}
		}
		if len(addresses) > 0 {
			break
		}
	}
	return binds, addresses, len(binds) > 0 || certainFailure.MatchString(line)
}

// submatches gives the text of each group, which is empty for one that took no part.
func submatches(line string, indexes []int) (match []string) {
	for pair := range slices.Chunk(indexes, 2) {
		match = append(match, line[max(0, pair[0]):max(0, pair[1])])
	}
	return match
}

func (f addressFormat) bind(line string, match []string) (bind port.Bind, ok bool) {
	var host string
	if index := f.SubexpIndex("host"); index >= 0 {
		host = match[index]
	}
	number, err := port.ParseNumber(match[f.SubexpIndex("port")])
	if err != nil || sourceFile.MatchString(host) {
		return port.Bind{}, false
	}
	bind.Port = number
	// A name could have resolved to any address, which the zero Addr stands for.
	bind.Addr, bind.Device, _ = parseHost(host)

	stated := protocolText.FindStringSubmatch(match[0])
	if stated == nil {
		stated = protocolText.FindStringSubmatch(line)
	}
	var family string
	if stated != nil {
		bind.Protocol = port.Protocol(strings.ToUpper(stated[1]))
		family = stated[2]
	} else if streamText.MatchString(line) {
		bind.Protocol = port.TCP
	}
	switch {
	case family == "4" && !bind.Addr.IsValid():
		bind.Addr = netip.IPv4Unspecified()
	case family == "" && host == "0.0.0.0" && goListen.MatchString(match[0]):
		// Go makes a dual-stack socket of the IPv4 wildcard.
		bind.Addr = netip.Addr{}
	case family == "6" && host == "":
		bind.Addr = netip.IPv6Unspecified()
	}
	// Go's tcp6 and udp6 set IPV6_V6ONLY, and so does nginx unless told otherwise.
	v6only := strings.Contains(match[0], "p6 ") || strings.HasPrefix(match[0], "bind() to [")
	if v6only && bind.Addr == netip.IPv6Unspecified() {
		bind.Stack = port.V6Only
	}
	return bind, true
}
