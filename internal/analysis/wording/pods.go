package wording

const logs, currentLogs = "kubectl logs --previous ${shell-pod} -c ${shell-container}", "kubectl logs ${shell-pod} -c ${shell-container}"

// Answers about a pod that has its node.
var (
	NodeMissing      = define("node-missing", "the pod is bound to the node ${nodes}, which does not exist")
	NodeNotSelected  = define("node-not-selected", "the pod is on none of the selected nodes")
	KubeletRejected  = define("kubelet-rejected", "the kubelet rejected the pod: ${quoted}")
	KubeletSays      = define("kubelet-says", "the kubelet says: ${quoted}")
	ClaimantGone     = define("claimant-gone", "the pod that claimed its ports has gone since the kubelet rejected it")
	NeverRetried     = define("never-retried", "A rejected pod is never tried again. Only a new one can start.")
	HolderUndeclared = define("holder-undeclared", "No pod declares the holder's socket, so the scheduler took the port for free.")
	Finished         = define("finished", "the pod has finished, and holds no port")
	NoSandbox        = define("no-sandbox", "the pod has no sandbox and no address yet, as after a reboot while the node's CNI starts")
	NotStarted       = define("not-started", "the pod has its node, and has not started yet")
	ContainerWaits   = define("container-waits", "the pod has its node, and has not started yet (container ${container}: ${name})")
	RunsWithoutPorts = define("runs-without-ports", "the pod runs, and declares no host port")
	RunsAndHolds     = define("runs-and-holds", "the pod runs on ${nodes} and holds its ports (${keys})")
	RunsAndDeclares  = define("runs-and-declares", "the pod runs on ${nodes} and declares ${keys}")
	RunsAndLacks     = define("runs-and-lacks",
		"the pod runs on ${nodes}, but does not serve ${keys}")
	SidecarPort = define("sidecar-port", "the sidecar ${container} declares hostPort ${key}, which the kubelet never forwards")
	Note        = define("note", "Note that ${part}. ${part 1}")
	ClaimWider  = define("claim-wider", "The claim of ${workload} is wider than its real binds: it claims port ${port} on every address, "+
		"and binds only ${addr}. With that as its hostIP, pods that declare another address could share the node.")
)

// Answers about a pod that fails, with no holder in its way.
var (
	FailedOnAddr  = define("failed-on-address", "${part}, and nothing holds the port: ${addr} is no address of the node")
	AddNodeAddr   = define("add-node-address", "Bind an address that the node has, or add the missing address to one of its links.")
	FailedAsUser  = define("failed-as-user", "${part}, and nothing holds the port: it is a privileged port, and the process ran as uid ${number}")
	GrantOrRaise  = define("grant-or-raise", "Grant that, or use a higher port.")
	FailedUnheld  = define("failed-unheld", "${part}, and nothing held the port just afterwards")
	ReadBindError = define("read-bind-error",
		"Read the error in the program's log. The holder may have let go at once, or a security policy may deny the bind.")
	FailingOffHost = define("failing-off-host",
		"container ${container} is failing, but the pod is not on the host network, so nothing on the node can make its bind fail")
	HolderInsidePod = define("holder-inside-pod", `If it reports "address already in use", `+
		"the holder is inside the pod's own network namespace: another of its containers or processes.")
	NeverStarted  = define("never-started", "the runtime could not start container ${container}")
	SeeStartError = define("see-start-error", "`kubectl describe pod ${shell-pod}` shows the runtime's error.")
	OutOfMemory   = define("out-of-memory", "container ${container} was killed for lack of memory")
	FailingUnheld = define("failing-unheld", "container ${container} is failing (${name}, exit code ${number}), "+
		"but nothing holds a port that it declares or was seen to need")
	ReadLog        = define("read-log", "Read its log: `"+logs+"`")
	PipeLog        = define("pipe-log", "Pipe its log in, which may name the port: `"+logs+" | portdrift why -`")
	ReadCurrentLog = define("read-current-log", "Read its log: `"+currentLogs+"`")
	PipeCurrentLog = define("pipe-current-log", "Pipe its log in, which may name the port: `"+currentLogs+" | portdrift why -`")
	AddrMayFail    = define("address-may-fail", "A bind also fails on an address that the node does not have.")
)

// Answers about a pod whose binds were not seen.
var (
	BindsUnseen      = define("failing-unseen", "${part}, and ${part 1}")
	UnseenAndFailing = define("unseen-and-failing", "${part}, and ${part 1}")
	IsFailing        = define("is-failing", "container ${container} is failing (${name}, exit code ${number})")
	MayHaveFailed    = define("may-have-failed", "container ${container} may have failed to bind a port when it started")
	NoBindsSeen      = define("no-binds-seen", "failed binds could not be seen")
	NoBindsBefore    = define("no-binds-before", "binds before the agent started, at ${time}, were not seen")
	BindsForgotten   = define("binds-forgotten", "the failed binds of a process that has ended are kept for only ${age}")
	MaybeRefused     = define("maybe-refused", "the bind of ${party-and-container} to ${at} passed the kernel's checks and left no socket: "+
		"another eBPF program may have refused it")
	FindRefuser   = define("find-refuser", "Look for a bind error in its log. On the node, `bpftool cgroup tree` lists the post_bind programs.")
	VerdictUnseen = define("verdict-unseen", "what another eBPF program answers to a bind cannot be seen")
)

// Answers about a workload's pods.
var (
	NoLivePod     = define("no-live-pod", "${workload} has no live pod on the selected nodes")
	WorkloadHolds = define("workload-holds", "${workload} runs ${count:pod}, and holds its ports (${keys})")
	WorkloadLacks = define("workload-lacks", "${workload} runs ${count:pod}, but does not serve ${keys} in each")
)
