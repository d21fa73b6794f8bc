package platform

import (
	"regexp"
	"slices"
	"strings"
)

var transientName = regexp.MustCompile(`^run-(?:u\d+|r[0-9a-f]{32}|p\d+-i\d+)\.service$`)

// IsTransient reports whether systemd-run has made up a unit's name. Such a unit has no file to disable.
func IsTransient(unit string) bool { return transientName.MatchString(unit) }

// launchers are the units that run other people's commands or bind ports for them, each with the name of its own daemon.
var launchers = map[string]string{
	"ssh": "sshd", "sshd": "sshd", "dropbear": "dropbear", "teleport": "teleport", "tailscaled": "tailscaled",
	"docker": "dockerd", "snap.docker.dockerd": "dockerd", "cri-docker": "cri-dockerd", "crio": "crio", "containerd": "containerd",
	"podman": "", "libvirtd": "libvirtd", "nomad": "nomad",
	"getty": "", "serial-getty": "", "console-getty": "", "container-getty": "", "debug-shell": "", "rescue": "", "emergency": "",
	"cron": "", "crond": "", "cronie": "", "anacron": "", "atd": "", "rc-local": "",
	"cloud-init": "", "cloud-config": "", "cloud-final": "", "google-startup-scripts": "", "google-guest-agent": "",
	"amazon-ssm-agent": "", "snap.amazon-ssm-agent.amazon-ssm-agent": "", "walinuxagent": "", "waagent": "",
	"qemu-guest-agent": "", "salt-minion": "", "puppet": "", "chef-client": "",
}

// IsOneOff reports whether the party is someone's command, and no daemon that the node is meant to run. Such a command
// is in no unit, in the one that systemd-run made for it, or in that of whatever started it. A launcher that runs on
// has failed on such a command's behalf.
func (p Party) IsOneOff() bool {
	daemon, launches := launchers[baseName(p.Owner.Unit)]
	return p.Owner.Unit == "" || IsTransient(p.Owner.Unit) || launches && (p.Owner.Process != daemon || p.Owner.PID != 0)
}

// jobStarters are those of the launchers whose every socket is a job's.
var jobStarters = []string{"cron", "crond", "anacron", "atd", "rc-local", "cloud-final", "getty", "serial-getty"}

// OnlyStartsJobs reports whether a unit only starts other people's commands, so that it says nothing of what they are.
func OnlyStartsJobs(unit string) bool { return slices.Contains(jobStarters, baseName(unit)) }

// baseName is a service's name without its suffix and its instance.
func baseName(unit string) string {
	name, _, _ := strings.Cut(strings.TrimSuffix(unit, ".service"), "@")
	return name
}
