//go:build linux

package owner

import (
	"regexp"
	"strings"

	"github.com/portdrift/portdrift/internal/model/port"
)

var (
	podPattern       = regexp.MustCompile(`[/-]pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})\b`)
	containerPattern = regexp.MustCompile(`(conmon)?[/:-]([0-9a-f]{64})\b`)
)

// parseCgroupPath reads the pod, container or unit from a cgroup's path. The patterns are not anchored, because
// a path is relative to the reader's cgroup namespace and can lack any of its ancestors.
func parseCgroupPath(path string) (owner port.Owner) {
	// Where nodes are themselves pods or containers, the outer names come first.
	if pods := podPattern.FindAllStringSubmatchIndex(path, -1); pods != nil {
		last := pods[len(pods)-1]
		owner.PodUID = strings.ReplaceAll(path[last[2]:last[3]], "_", "-")
		path = path[last[1]:]
	}
	if match := containerPattern.FindStringSubmatch(path); match != nil {
		if match[1] != "" {
			return port.Owner{} // the runtime's monitor, which is not the workload
		}
		owner.ContainerID = match[2]
	}
	if owner.PodUID != "" {
		return owner
	}
	for segment := range strings.SplitSeq(path, "/") {
		if strings.HasPrefix(segment, "user@") {
			break // the units below a user's own systemd are unknown to the system's systemctl
		}
		if strings.HasSuffix(segment, ".service") || strings.HasSuffix(segment, ".socket") {
			owner.Unit = segment
			break
		}
	}
	return owner
}

// parseProcCgroup reads /proc/PID/cgroup. Under cgroup v1 its lines can disagree, and the one that
// is most specific wins.
func parseProcCgroup(content string) (best port.Owner) {
	for line := range strings.Lines(content) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) < 3 {
			continue
		}
		owner := parseCgroupPath(strings.TrimSuffix(fields[2], " (deleted)"))
		bySystemd := fields[1] == "" || fields[1] == "name=systemd"
		if specificity(owner) > specificity(best) || bySystemd && specificity(owner) == specificity(best) {
			best = owner
		}
	}
	return best
}

// specificity ranks owners by what is known of them: the pod counts most, then the container, then the unit.
func specificity(owner port.Owner) (rank int) {
	for _, name := range []string{owner.PodUID, owner.ContainerID, owner.Unit} {
		rank *= 2
		if name != "" {
			rank++
		}
	}
	return rank
}
