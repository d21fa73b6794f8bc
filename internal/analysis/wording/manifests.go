package wording

// What may go wrong with a manifest that is not certain to be blocked.
var (
	Risk            = define("risk", "Risk: ${part}.")
	BlockedIfStrict = define("blocked-if-strict", "Blocked under --strict: ${part}.")
)

// What a new pod would meet on a node.
var (
	WouldShadow     = define("would-shadow", "${part}, and the hostPort would silently take its traffic")
	AmongManifests  = define("among-manifests", "${part}, also among these manifests")
	OverlapsPlanned = define("overlaps-planned",
		"${party}, also among these manifests, has ${at}, which the scheduler takes to be apart from ${name} and the node does not")
	MovePortOrAddr   = define("move-port-or-address", "Give one of the two another port or address.")
	TimeWaitPasses   = define("time-wait-passes", "Port ${port} is in TIME_WAIT on ${nodes}, which passes within a minute.")
	InEphemeralRange = define("in-ephemeral-range", "its unreserved ephemeral range ${name} includes ${keys}")
)

// What would become of a workload.
var (
	DeclaresNoPort = define("declares-no-port", "it declares no host port")
	BindsUnknown   = define("binds-unknown", "It is on the host network and declares no port, so what it will bind cannot be checked.")
	DeclaredTwice  = define("declared-twice",
		"it declares host port ${key} twice (containers ${container} and ${container 1}), so the API server will refuse its pods")
	DeclareOnce  = define("declare-once", "Declare each port once.")
	NoReplicas   = define("no-replicas", "it has no replicas")
	Fits         = define("fits", "${workload} fits on ${nodes}")
	ReplicasFit  = define("replicas-fit", "${workload} needs ${count:node} and fits on ${nodes}")
	FitsOnTooFew = define("fits-on-too-few", "It needs ${count:node}, and fits on only ${number 1}.")
	TooFewNodes  = define("too-few-nodes",
		"each of its ${number} replicas needs a node of its own for ${keys}, and it can use only ${count:node 1}")
	LowerReplicas = define("lower-replicas", "Lower the replicas, add nodes, or use a Service in place of the host port.")
	TooFewSeen    = define("too-few-seen", "it needs ${count:node}, and only ${number 1} could be seen. Add the Node objects to --from")
	MayChooseBad  = define("may-choose-blocked", "the scheduler may still choose ${nodes}, not knowing that ${part}")
	KeepOffNodes  = define("keep-off-nodes", "Keep it off those nodes with a node affinity, or use another port.")
	SurgeDeadlock = define("surge-deadlock",
		"the rollout would deadlock: its surge pod needs ${keys}, which its own old revision, ${party}, keeps until the new one is ready")
	WaitingIsNoUse = define("waiting-is-no-use", "Waiting will not help.")
	NextDeadlock   = define("next-deadlock",
		"its next rollout will deadlock: the surge pod has no node where the old one does not hold the port")
	Suggestion       = define("suggestion", "In place of ${key}, port ${key 1} is free on all of its nodes.")
	UnseenSuggestion = define("unseen-suggestion", "In place of ${key}, port ${key 1} is free on all of its nodes, as far as could be seen.")
	AskFree          = define("ask-free", "`portdrift free` lists ports that are free on every node.")
)
