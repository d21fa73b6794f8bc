//go:build linux

package rulesets

import (
	"os"
	"strings"
)

// pickTool returns the lines of one tool's rules, or none. They share the node with the random ones.
func pickTool(d *dice, f *family, tools []string) []string {
	if !d.chance(30) {
		return nil
	}
	pod, targetPort := d.IntN(len(f.pods)), d.targetPort()
	values := map[string]string{
		"ip": f.nft, "nfproto": f.nfproto(), "protocol": d.protocol(),
		"port": d.port(), "openPort": d.port(), "clients": d.sourcePrefix(f), "vip": f.node[2],
		"link": podLinks[pod], "pod": f.pods[pod], "targetPort": targetPort,
		"target": f.bracketed(f.pods[pod]) + ":" + targetPort, "otherTarget": f.bracketed(f.pods[1-pod]) + ":" + targetPort,
	}
	text := os.Expand(pick(d, tools...), func(name string) string { return values[name] })
	return strings.Split(strings.TrimSpace(text), "\n")
}

// iptablesTools are abridged from Docker, portmap, ufw, kube-proxy and Calico. A line starts with its table.
var iptablesTools = []string{`
nat :DOCKER
nat -A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
nat -A POSTROUTING -s $pod ! -o $link -j MASQUERADE
nat -A DOCKER -i $link -j RETURN
nat -A DOCKER ! -i $link -p $protocol --dport $port -j DNAT --to-destination $target
raw -A PREROUTING -d $pod ! -i $link -j DROP
filter :DOCKER :DOCKER-USER
filter -A FORWARD -j DOCKER-USER
filter -A FORWARD -o $link -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
filter -A FORWARD -o $link -j DOCKER
filter -A FORWARD -i $link -j ACCEPT
filter -A DOCKER -d $pod ! -i $link -o $link -p $protocol --dport $targetPort -j ACCEPT
filter -A DOCKER ! -i $link -o $link -j DROP
filter -A DOCKER-USER -s $clients -p $protocol -m conntrack --ctorigdstport $openPort -j DROP
filter -A DOCKER-USER -j RETURN
`, `
nat :CNI-HOSTPORT-DNAT :CNI-HOSTPORT-SETMARK :CNI-HOSTPORT-MASQ :CNI-DN-0123456789abcdef01234
nat -A PREROUTING -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT
nat -A POSTROUTING -j CNI-HOSTPORT-MASQ
nat -A CNI-HOSTPORT-DNAT -p $protocol -m multiport --dports $port -j CNI-DN-0123456789abcdef01234
nat -A CNI-DN-0123456789abcdef01234 -s $pod -p $protocol --dport $port -j CNI-HOSTPORT-SETMARK
nat -A CNI-DN-0123456789abcdef01234 -p $protocol --dport $port -j DNAT --to-destination $target
nat -A CNI-HOSTPORT-SETMARK -j MARK --set-xmark 0x2000/0x2000
nat -A CNI-HOSTPORT-MASQ -m mark --mark 0x2000/0x2000 -j MASQUERADE
`, `
filter :ufw-before-input :ufw-not-local :ufw-user-input :ufw-logging-deny :ufw-reject-input
filter -A INPUT -j ufw-before-input
filter -A INPUT -j ufw-reject-input
filter -A ufw-before-input -i lo -j ACCEPT
filter -A ufw-before-input -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
filter -A ufw-before-input -m conntrack --ctstate INVALID -j DROP
filter -A ufw-before-input -j ufw-not-local
filter -A ufw-before-input -j ufw-user-input
filter -A ufw-not-local -m addrtype --dst-type LOCAL -j RETURN
filter -A ufw-not-local -m limit --limit 3/min --limit-burst 10 -j ufw-logging-deny
filter -A ufw-not-local -j DROP
filter -A ufw-user-input -p $protocol --dport $port -j ACCEPT
filter -A ufw-user-input -s $clients -p tcp --dport $openPort -j ACCEPT
filter -A ufw-logging-deny -m limit --limit 3/min --limit-burst 10 -j LOG --log-prefix "[UFW BLOCK] "
filter -A ufw-reject-input -m limit --limit 3/min --limit-burst 10 -j ufw-logging-deny
filter -A ufw-reject-input -j REJECT
`, `
nat :KUBE-SERVICES :KUBE-NODEPORTS :KUBE-EXT-WEB :KUBE-SVC-WEB :KUBE-SEP-A :KUBE-SEP-B :KUBE-MARK-MASQ :KUBE-POSTROUTING
nat -A PREROUTING -m comment --comment "kubernetes service portals" -j KUBE-SERVICES
nat -A POSTROUTING -j KUBE-POSTROUTING
nat -A KUBE-SERVICES -d $vip -p $protocol --dport $openPort -j KUBE-EXT-WEB
nat -A KUBE-SERVICES -m addrtype --dst-type LOCAL -j KUBE-NODEPORTS
nat -A KUBE-NODEPORTS -p $protocol -m comment --comment "apps/web" --dport $port -j KUBE-EXT-WEB
nat -A KUBE-EXT-WEB -j KUBE-MARK-MASQ
nat -A KUBE-EXT-WEB -j KUBE-SVC-WEB
nat -A KUBE-SVC-WEB -m statistic --mode random --probability 0.5 -j KUBE-SEP-A
nat -A KUBE-SVC-WEB -j KUBE-SEP-B
nat -A KUBE-SEP-A -p $protocol -j DNAT --to-destination $target
nat -A KUBE-SEP-B -p $protocol -j DNAT --to-destination $otherTarget
nat -A KUBE-MARK-MASQ -j MARK --or-mark 0x4000
nat -A KUBE-POSTROUTING -m mark ! --mark 0x4000/0x4000 -j RETURN
nat -A KUBE-POSTROUTING -j MARK --xor-mark 0x4000
nat -A KUBE-POSTROUTING -j MASQUERADE
filter :KUBE-FORWARD :KUBE-EXTERNAL-SERVICES
filter -A INPUT -m conntrack --ctstate NEW -j KUBE-EXTERNAL-SERVICES
filter -A FORWARD -j KUBE-FORWARD
filter -A KUBE-EXTERNAL-SERVICES -p $protocol -m addrtype --dst-type LOCAL --dport $openPort -j REJECT
filter -A KUBE-FORWARD -m conntrack --ctstate INVALID -j DROP
filter -A KUBE-FORWARD -m mark --mark 0x4000/0x4000 -j ACCEPT
`, `
raw :cali-PREROUTING
raw -A PREROUTING -j cali-PREROUTING
raw -A cali-PREROUTING -j MARK --set-xmark 0x0/0xf0000
raw -A cali-PREROUTING -i cali+ -j MARK --set-xmark 0x40000/0x40000
raw -A cali-PREROUTING -m mark --mark 0x40000/0x40000 -m rpfilter --validmark --invert -j DROP
filter :cali-FORWARD :cali-to-wl-dispatch :cali-tw-pod :cali-pi-policy
filter -A FORWARD -j cali-FORWARD
filter -A FORWARD -m mark --mark 0x10000/0x10000 -j ACCEPT
filter -A cali-FORWARD -j MARK --set-xmark 0x0/0xe0000
filter -A cali-FORWARD -o cali+ -j cali-to-wl-dispatch
filter -A cali-to-wl-dispatch -o $link -g cali-tw-pod
filter -A cali-to-wl-dispatch -m comment --comment "Unknown interface" -j DROP
filter -A cali-tw-pod -m conntrack --ctstate INVALID -j DROP
filter -A cali-tw-pod -j MARK --set-xmark 0x0/0x10000
filter -A cali-tw-pod -m mark --mark 0x0/0x20000 -j cali-pi-policy
filter -A cali-tw-pod -m mark --mark 0x10000/0x10000 -j RETURN
filter -A cali-tw-pod -j DROP
filter -A cali-pi-policy -s $clients -j MARK --set-xmark 0x10000/0x10000
filter -A cali-pi-policy -p $protocol -m multiport --dports $port -j MARK --set-xmark 0x10000/0x10000
`}

// nftTools are abridged from firewalld, kube-proxy and netavark. Their NAT chains tie with none of iptables.
var nftTools = []string{`
add table inet firewalld
add chain inet firewalld nat_PREROUTING { type nat hook prerouting priority dstnat + 10; }
add chain inet firewalld filter_PREROUTING { type filter hook prerouting priority filter + 10; }
add chain inet firewalld filter_INPUT { type filter hook input priority filter + 10; }
add chain inet firewalld filter_FORWARD { type filter hook forward priority filter + 10; }
add chain inet firewalld filter_INPUT_ZONES
add chain inet firewalld filter_IN_public
add chain inet firewalld filter_IN_trusted
add rule inet firewalld nat_PREROUTING meta nfproto $nfproto $protocol dport $port dnat $ip to $target
add rule inet firewalld filter_PREROUTING meta nfproto ipv6 fib saddr . mark . iif oif missing drop
add rule inet firewalld filter_INPUT ct state { established, related } accept
add rule inet firewalld filter_INPUT ct status dnat accept
add rule inet firewalld filter_INPUT ct state invalid drop
add rule inet firewalld filter_INPUT jump filter_INPUT_ZONES
add rule inet firewalld filter_INPUT reject with icmpx admin-prohibited
add rule inet firewalld filter_FORWARD ct status dnat accept
add rule inet firewalld filter_FORWARD reject with icmpx admin-prohibited
add rule inet firewalld filter_INPUT_ZONES $ip saddr $clients goto filter_IN_trusted
add rule inet firewalld filter_INPUT_ZONES iifname "eth0" goto filter_IN_public
add rule inet firewalld filter_IN_trusted accept
add rule inet firewalld filter_IN_public $protocol dport $openPort ct state { new, untracked } accept
`, `
add table $ip kube-proxy
add chain $ip kube-proxy nat-prerouting { type nat hook prerouting priority dstnat - 2; }
add chain $ip kube-proxy nat-postrouting { type nat hook postrouting priority srcnat - 2; }
add chain $ip kube-proxy filter-input { type filter hook input priority -110; }
add chain $ip kube-proxy reject-chain
add chain $ip kube-proxy service-web
add chain $ip kube-proxy endpoint-a
add chain $ip kube-proxy endpoint-b
add map $ip kube-proxy service-nodeports { type inet_proto . inet_service : verdict; }
add map $ip kube-proxy no-endpoint-nodeports { type inet_proto . inet_service : verdict; }
add element $ip kube-proxy service-nodeports { $protocol . $port : goto service-web }
add element $ip kube-proxy no-endpoint-nodeports { $protocol . $openPort comment "apps/db" : goto reject-chain }
add rule $ip kube-proxy nat-prerouting fib daddr type local meta l4proto . th dport vmap @service-nodeports
add rule $ip kube-proxy nat-postrouting meta mark & 0x4000 != 0 meta mark set meta mark ^ 0x4000 masquerade
add rule $ip kube-proxy filter-input ct state new meta l4proto . th dport vmap @no-endpoint-nodeports
add rule $ip kube-proxy reject-chain reject
add rule $ip kube-proxy service-web meta mark set meta mark | 0x4000
add rule $ip kube-proxy service-web numgen random mod 2 vmap { 0 : goto endpoint-a, 1 : goto endpoint-b }
add rule $ip kube-proxy endpoint-a meta l4proto $protocol dnat to $target
add rule $ip kube-proxy endpoint-b meta l4proto $protocol dnat to $otherTarget
`, `
add table inet netavark
add chain inet netavark PREROUTING { type nat hook prerouting priority dstnat + 2; }
add chain inet netavark FORWARD { type filter hook forward priority filter; }
add chain inet netavark NETAVARK-HOSTPORT-DNAT
add chain inet netavark nv_podman_dnat
add rule inet netavark PREROUTING fib daddr type local jump NETAVARK-HOSTPORT-DNAT
add rule inet netavark FORWARD ct state invalid drop
add rule inet netavark FORWARD $ip daddr $pod ct state established,related accept
add rule inet netavark NETAVARK-HOSTPORT-DNAT $protocol dport $port jump nv_podman_dnat
add rule inet netavark nv_podman_dnat $ip saddr $pod $protocol dport $port meta mark set meta mark | 0x2000
add rule inet netavark nv_podman_dnat $protocol dport $port dnat $ip to $target
`}
