package port

// Limits on what a node keeps and tells of pods' own network namespaces.
const (
	// MaxPodFailures is the limit on the failed binds of all pods, and MaxFailuresOfPod that on those of one.
	MaxPodFailures, MaxFailuresOfPod = 128, 8
	// MaxInsideSockets is the limit on the sockets of a PodInside.
	MaxInsideSockets = 128
	// MaxContainerNames is the limit on a Trace's Containers.
	MaxContainerNames = 512
)

// PodInside is what holds ports in one pod's own network namespace. It is in no ledger of the node.
type PodInside struct {
	UID string
	// Gap is empty, or says why Sockets may lack a holder of the ports in question.
	Gap string
	// Sockets have their owners. They are those in every state on the request's FailedOn, and on the ports that the pod
	// failed to bind.
	Sockets []Socket
}

// ContainerName is what one run of a container is called in its pod.
type ContainerName struct{ ID, Name string }
