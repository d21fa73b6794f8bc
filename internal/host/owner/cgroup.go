//go:build linux

package owner

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Cgroups is a node's cgroup v2 hierarchy. On a nil Cgroups every lookup fails. It is safe for concurrent use.
type Cgroups struct {
	dir string
	fd  int
}

// OpenCgroups finds the v2 hierarchy at root or, in the hybrid layout, beneath it.
func OpenCgroups(root string) (*Cgroups, error) {
	for _, dir := range []string{root, filepath.Join(root, "unified")} {
		var info unix.Statfs_t
		if unix.Statfs(dir, &info) != nil || info.Type != unix.CGROUP2_SUPER_MAGIC {
			continue
		}
		fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("opening %s: %w", dir, err)
		}
		return &Cgroups{dir: pathOfDescriptor(fd), fd: fd}, nil
	}
	return nil, fmt.Errorf("no cgroup v2 hierarchy is mounted at %s", root)
}

// Dir is the directory of the hierarchy's root.
func (c *Cgroups) Dir() string { return c.dir }

// DirOf is the directory of a cgroup below the root. It is empty where path is.
func (c *Cgroups) DirOf(id uint64) string {
	if path := c.path(id); path != "" {
		return c.dir + path
	}
	return ""
}

// RootHasPods reports whether pods have no v2 cgroup of their own, as in the hybrid layout with a runtime that
// manages only v1. It checks only this process, so it is false outside a pod.
func (c *Cgroups) RootHasPods() bool {
	inPod := parseProcCgroup(readFile("/proc/self/cgroup")).PodUID != ""
	return inPod && slices.Contains(c.pids("/"), int32(os.Getpid()))
}

// Close releases the hierarchy.
func (c *Cgroups) Close() error {
	if c == nil {
		return nil
	}
	return unix.Close(c.fd)
}

// path is the path of a cgroup below the root, as in "/system.slice/ssh.service". It is empty for
// the root, for a cgroup that is gone or elsewhere, and without CAP_DAC_READ_SEARCH.
func (c *Cgroups) path(id uint64) string {
	path, _ := c.lookup(id)
	return path
}

// cgroupLocation is where a cgroup lies.
type cgroupLocation uint8

const (
	// unknownLocation is outside the hierarchy, or not known.
	unknownLocation cgroupLocation = iota
	atRoot
	belowRoot
	removed
)

// lookup returns the path of a cgroup and its location. The path is empty unless that is belowRoot.
func (c *Cgroups) lookup(id uint64) (string, cgroupLocation) {
	if c == nil || id == 0 {
		return "", unknownLocation
	}
	const kernfsHandle = 0xfe // FILEID_KERNFS: a cgroup's id is its file handle
	handle := unix.NewFileHandle(kernfsHandle, binary.NativeEndian.AppendUint64(nil, id))
	fd, err := unix.OpenByHandleAt(c.fd, handle, unix.O_PATH|unix.O_CLOEXEC)
	if errors.Is(err, unix.ESTALE) {
		return "", removed
	} else if err != nil {
		return "", unknownLocation
	}
	defer unix.Close(fd)
	dir := pathOfDescriptor(fd)
	if path, below := strings.CutPrefix(dir, c.dir+"/"); below {
		return "/" + strings.TrimSuffix(path, " (deleted)"), belowRoot
	}
	if dir == c.dir {
		return "", atRoot
	}
	return "", unknownLocation
}

// hasHiddenProcess reports whether a cgroup has a process outside this pid namespace, which it lists as 0.
func (c *Cgroups) hasHiddenProcess(path string) bool {
	return slices.Contains(strings.Fields(readFile(c.dir+path+"/cgroup.procs")), "0")
}

// pids lists the processes in a cgroup, lowest pid first.
func (c *Cgroups) pids(path string) []int32 {
	if path == "" {
		return nil
	}
	return parsePIDs(strings.Fields(readFile(c.dir + path + "/cgroup.procs")))
}

// walk visits a cgroup and those beneath it, for as long as visit returns true. The root's path is empty.
func (c *Cgroups) walk(path string, visit func(path string) (descend bool)) {
	if c == nil || !visit(path) {
		return
	}
	entries, _ := os.ReadDir(c.dir + path) // A cgroup may be removed at any moment.
	for _, entry := range entries {
		if entry.IsDir() {
			c.walk(path+"/"+entry.Name(), visit)
		}
	}
}

// parsePIDs leaves out 0, which stands for a process outside the reader's pid namespace.
func parsePIDs(names []string) []int32 {
	var pids []int32
	for _, name := range names {
		if pid, err := strconv.ParseInt(name, 10, 32); err == nil && pid > 0 {
			pids = append(pids, int32(pid))
		}
	}
	slices.Sort(pids)
	return pids
}

func pathOfDescriptor(fd int) string {
	path, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
	return path
}
