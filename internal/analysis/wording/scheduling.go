package wording

const (
	annotation       = "annotation scheduler.alpha.kubernetes.io/tolerations"
	restartScheduler = "If the pod stays Pending for more than a few minutes, restart kube-scheduler: that is the known cure for a stale view."
)

// What keeps a pod off a node, apart from ports.
var (
	Cordoned          = define("cordoned", "the node is cordoned")
	Uncordon          = define("uncordon", "If its maintenance is over: `kubectl uncordon ${shell-nodes}`")
	Tainted           = define("tainted", "the taint ${name} is not tolerated")
	NodeUnwell        = define("node-unwell", "Kubernetes sets the taint ${name} on a node that is unwell, and removes it when the node recovers.")
	TolerateKey       = define("tolerate-key", "Add to the pod's tolerations: {key: ${quoted}, operator: Exists, effect: ${name 1}}")
	TolerateValue     = define("tolerate-value", "Add to the pod's tolerations: {key: ${quoted}, operator: Equal, value: ${quoted 2}, effect: ${name 1}}")
	AnnotationIgnored = define("annotation-ignored", "the "+annotation+" is ignored")
	OnlySpecCounts    = define("only-spec-counts", "The pod has tolerations in the "+annotation+", which is ignored. Only spec.tolerations counts.")
	SelectorWants     = define("selector-wants", "the nodeSelector wants the label ${names}")
	AffinityWants     = define("affinity-wants", "the required node affinity wants ${alternatives}")
	WantsAnotherNode  = define("wants-another-node", "the required node affinity wants another node")
	ChangeAffinity    = define("change-affinity", "Change the pod's node affinity, or add a node that matches it.")
	LabelNode         = define("label-node", "Correct the selector, or label a node that should run it: `kubectl label node NODE ${shell-names}`")
	LabelsUnseen      = define("labels-unseen", "its labels could not be seen")
	BehindTaint       = define("behind-taint", "On ${nodes} a port conflict hides behind the taint, so a toleration alone will not help there.")
)

// Claims that are in a pod's way.
var (
	IsClaimed         = define("is-claimed", "${keys} is claimed by ${part}")
	AreClaimed        = define("are-claimed", "${keys} are claimed by ${part}")
	MayEvict          = define("may-evict", "It has a higher priority than the holder, so the scheduler may evict the holder to make room.")
	ContainerPorts    = define("container-ports", "On the host network, every containerPort counts as a hostPort.")
	HolderTerminating = define("holder-terminating", "Waiting will help: the holder is terminating, and its ports come free when it has gone.")
	HolderNominated   = define("holder-nominated",
		"Waiting will not help unless the nominated pod goes elsewhere: the scheduler keeps the port for it.")
	HolderOldRevision = define("holder-old-revision", "Waiting will not help while the rollout keeps its own old pod until the new one is ready.")
	HolderIsJob       = define("holder-is-job", "Waiting may help: the holder is a Job's pod, and its ports come free when it finishes.")
	HolderStays       = define("holder-stays", "Waiting will not help: the holder is not leaving.")
)

// Answers about a pod that has no node.
var (
	Gated           = define("gated", "the pod has a scheduling gate, so the scheduler has not looked at it")
	SeeGates        = define("see-gates", "See spec.schedulingGates for the controller that is meant to lift it.")
	PinnedToNothing = define("pinned-to-nothing", "the pod is pinned to the node ${nodes}, which does not exist")
	FreeButExcluded = define("free-but-excluded", "Its ports are free on ${nodes}, but ${part}.")
	AwaitsScheduler = define("awaits-scheduler", "the pod fits on ${nodes}, and the scheduler has yet to place it")
	NoClaimInTheWay = define("no-claim-in-the-way", "no claim keeps the pod off ${nodes}, and ${part}")
	SchedulerSays   = define("scheduler-says", "the scheduler says: ${quoted}")
	SchedulerStale  = define("scheduler-stale", "the scheduler blames ports that no pod there claims, so its view may be stale")
	SchedulerIdle   = define("scheduler-idle", "the scheduler has not tried again since it said: ${quoted}")
	RestartStale    = define("restart-stale-scheduler", restartScheduler)
	AlsoStale       = define("scheduler-also-stale",
		"The scheduler also blames ports that no pod claims, so its view may be stale. "+restartScheduler)
	NextProblem = define("next-problem", "Once placed on ${nodes}, it would meet another problem: ${part}.")
)

// Answers about a scheduler's message.
var (
	Means             = define("means", "${quoted} means: ${part}.")
	MeansOnNodes      = define("means-on-nodes", "${quoted} on ${count:node} means: ${part}.")
	MeansClaimed      = define("means-claimed", "another pod there declares the same host port; sockets play no part in this")
	MeansTainted      = define("means-tainted", "a taint or cordon that the pod does not tolerate, which may hide a port conflict")
	MeansUnselected   = define("means-unselected", "the pod's nodeSelector or affinity rules the node out")
	MeansOther        = define("means-other", "nothing to do with ports")
	BlamesNoPort      = define("blames-no-port", "the message blames no port, and no pod has it now")
	NamesNoPort       = define("names-no-port", "the message blames ports but names none, and no pod has it now")
	AskAboutWorkload  = define("ask-about-workload", "Ask about the workload instead, as in `portdrift why deploy/NAME` or `portdrift check -f FILE`.")
	WhyItDoesNotRun   = define("why-it-does-not-run", "${part} That is why ${party} does not run.")
	OthersHaveMessage = define("others-have-message", "Pods of other workloads have this message too. One of each: ${parties}.")
)
