package tunnel

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/portdrift/portdrift/internal/kube"
)

// memoryFile holds the namespace in which a cluster's aggregator was last found.
func memoryFile(c *kube.Client) (string, error) {
	cache, err := os.UserCacheDir()
	digest := sha256.Sum256([]byte(c.Config.Host))
	return filepath.Join(cache, "portdrift", fmt.Sprintf("aggregator-%x", digest[:10])), err
}

// recall returns "" where nothing is remembered.
func recall(c *kube.Client) string {
	file, err := memoryFile(c)
	if err != nil {
		return ""
	}
	if namespace, _ := os.ReadFile(file); kube.IsNamespace(string(namespace)) {
		return string(namespace)
	}
	return ""
}

// remember fails silently, since the search does without it.
func remember(c *kube.Client, namespace string) {
	file, err := memoryFile(c)
	switch {
	case err != nil, namespace == recall(c):
	case namespace == kube.UsualNamespace:
		_ = os.Remove(file)
	case os.MkdirAll(filepath.Dir(file), 0o700) == nil:
		_ = os.WriteFile(file, []byte(namespace), 0o600)
	}
}
