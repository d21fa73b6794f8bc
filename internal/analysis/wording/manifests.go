package wording

// What may go wrong with a manifest that is not certain to be blocked.
var (
	OtherwiseFree     = define("otherwise-free", "Otherwise ${clauses}.")
	DeclareHostIP     = define("declare-host-ip", "If it binds one other address, declare that as the port's hostIP.")
	Risk              = define("risk", "Risk: ${part}.")
	BlockedIfStrict   = define("blocked-if-strict", "Blocked under --strict: ${part}.")
	MayChooseHeld     = define("may-choose-held", "it would crash on ${nodes}, which the scheduler may still choose: ${part}")
	MayBindWildcard   = define("may-bind-wildcard", "${part}, so its bind fails if it is to every address, and the manifest does not say which")
	MayShareLoopback  = define("may-share-loopback", "${part}; one of the two is on loopback, and the other may bind every address")
	MayBeServer       = define("may-be-server", "${part}, which is taken for a client, and loses its traffic if it is a server")
	UnchangedDeadlock = define("unchanged-deadlock", "its template looks unchanged, but any change, even of the image, would deadlock its rollout: "+
		"the surge pod needs ${keys}, which the old pod keeps")
	NoNodeTakes         = define("no-node-takes", "no node takes its pods")
	LeaveEphemeralRange = define("leave-ephemeral-range", "Choose a port outside the ephemeral range.")
)

// What manifests meet among themselves, with no cluster.
var (
	NoCertainClash = define("no-certain-clash", "no other of these manifests is sure to be in its way")
	NoOtherService = define("no-other-service", "no other of these Services has its node ports")
	IfNodeIsShared = define("if-node-is-shared", "on a node that both may use, ${part}")
	GiveNodes      = define("give-nodes", "Add the Node objects to --from, or check the manifests against each other alone with --no-cluster.")
	OnlyManifests  = define("only-manifests", "Not checked, with --no-cluster: the nodes, their sockets and rules, and the pods and Services that run there.")
)

// What a new pod would meet on a node.
var (
	WouldShadow     = define("would-shadow", "${part}, and the hostPort would silently take its traffic")
	AmongManifests  = define("among-manifests", "${part}, also among these manifests")
	OverlapsPlanned = define("overlaps-planned",
		"${party}, also among these manifests, has ${at}, which the scheduler takes to be apart from ${name} and the node does not")
	MovePortOrAddr   = define("move-port-or-address", "Give one of the two another port or address.")
	AlsoWants        = define("also-wants", "${keys} is also wanted by ${part}, among these manifests")
	ProbesReveal     = define("probes-reveal", "It is on the host network, so it binds what its probes ask: ${keys}. The scheduler does not see a probe's port.")
	WouldEvict       = define("would-evict", "its svclb pod has the higher priority, and would evict ${parts} to get ${keys}")
	ClassMayEvict    = define("class-may-evict", "If the priority class ${quoted} outranks the holder, the scheduler evicts the holder.")
	LowerServiceLB   = define("lower-service-lb", "To have its pods wait instead, annotate the Service with svccontroller.k3s.cattle.io/priorityclassname: \"\".")
	TimeWaitPasses   = define("time-wait-passes", "Port ${port} is in TIME_WAIT on ${nodes}, which passes within a minute.")
	InEphemeralRange = define("in-ephemeral-range", "its unreserved ephemeral range ${name} includes ${keys}")
)

// What would become of a workload.
var (
	DeclaresNoPort = define("declares-no-port", "it declares no host port")
	BindsUnknown   = define("binds-unknown", "It is on the host network and declares no port, so what it will bind cannot be checked.")
	DeclaredTwice  = define("declared-twice",
		"it declares host port ${key} twice (containers ${container} and ${container 1}), so the API server will refuse its pods")
	DeclareOnce             = define("declare-once", "Declare each port once.")
	ContainersShare         = define("containers-share", "its containers ${container} and ${container 1} both declare ${key}, and share one network, so only one can bind it")
	ContainersShareHostPort = define("containers-share-host-port", "its containers ${container} and ${container 1} both declare hostPort ${key}, and only one can get its traffic")
	OneContainerEach        = define("one-container-each", "Have one of the two programs listen on another port than ${port}. If only one listens there, remove the port from the other container.")
	NoReplicas              = define("no-replicas", "it has no replicas")
	Fits                    = define("fits", "${workload} fits on ${nodes}")
	ReplicasFit             = define("replicas-fit", "${workload} needs ${count:node} and fits on ${nodes}")
	FitsOnTooFew            = define("fits-on-too-few", "It needs ${count:node}, and fits on only ${number 1}.")
	TooFewNodes             = define("too-few-nodes",
		"each of its ${number} replicas needs a node of its own for ${keys}, and it can use only ${count:node 1}")
	LowerReplicas = define("lower-replicas", "Lower the replicas, add nodes, or use a Service in place of the host port.")
	TooFewSeen    = define("too-few-seen", "it needs ${count:node}, and only ${number 1} could be seen. Add the Node objects to --from")
	MayChooseBad  = define("may-choose-blocked", "it would conflict on ${nodes}, which the scheduler may still choose: ${part}")
	KeepOffNodes  = define("keep-off-nodes", "Keep it off those nodes with a node affinity, or use another port. "+
		"To keep all pods off a host daemon's port, `portdrift drift -o reserved`"+printsEntry)
	SurgeDeadlock = define("surge-deadlock",
		"the rollout would deadlock: its surge pod needs ${keys}, which its own old revision, ${party}, keeps until the new one is ready")
	WaitingIsNoUse = define("waiting-is-no-use", "Waiting will not help.")
	NextDeadlock   = define("next-deadlock",
		"its next rollout will deadlock: the surge pod has no node where the old one does not hold the port")
	Suggestion       = define("suggestion", "In place of ${key}, port ${key 1} is free on all of its nodes.")
	UnseenSuggestion = define("unseen-suggestion", "In place of ${key}, port ${key 1} is free on all of its nodes, as far as could be seen.")
	AskFree          = define("ask-free", "`portdrift free` lists ports that are free on every node.")
)
