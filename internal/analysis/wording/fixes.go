package wording

const (
	limitDnsmasq = "set interface=NAME together with bind-interfaces (either alone does not help), then restart it. " +
		"If only its DHCP is used, set port=0."
	activation = "Stopping the service alone leaves the port held, since systemd opens it through socket activation."
	accept     = "pods off this port, and accept it in the chart value `expected` (`portdrift drift -o expected` prints the entry)."
	oldFlows   = " Flows that are already tracked keep the old target until they expire."
	serviceLB  = "k3s ServiceLB claims a LoadBalancer Service's ports on every node. Change one of the two ports, or " +
		"give the Service its own nodes (label svccontroller.k3s.cattle.io/lbpool)."
)

// Fixes for a socket that is in the way. The party is its owner, and the part moves whoever wants the port.
var (
	ReservePort = define("reserve-port", "Port ${port} lies in the node's ephemeral range, so any outgoing connection can take it. "+
		"Add it to the sysctl net.ipv4.ip_local_reserved_ports, keeping what is listed there. It comes free when the connection has ended.")
	WaitForTimeWait = define("wait-for-time-wait", "Wait for TIME_WAIT to end, which takes at most a minute.")
	KillLeftover    = define("kill-leftover", "End the leftover process on the node (kill ${pid}). "+
		"If it keeps coming back, its container starts processes that outlive it.")
	AvoidDnsmasq = define("avoid-dnsmasq", "A wildcard bind overlaps every address of dnsmasq. Bind one address of its own instead, "+
		"and limit dnsmasq to the interface that it serves: "+limitDnsmasq)
	LimitDnsmasq  = define("limit-dnsmasq", "Limit dnsmasq to the interface that it serves: "+limitDnsmasq)
	AvoidResolved = define("avoid-resolved", "Bind a specific address instead of the wildcard: systemd-resolved holds only its "+
		"loopback addresses. Or set DNSStubListener=no in /etc/systemd/resolved.conf, point /etc/resolv.conf at "+
		"/run/systemd/resolve/resolv.conf, and restart it.")
	StopContainer       = define("stop-container", "Stop ${party}, or publish it on another port.")
	StopDockerContainer = define("stop-docker-container", "Stop the Docker container or publish it on another port. "+
		"On the node, this names it: `docker ps --filter publish=${port}/${lower}`")
	LeaveSwarm = define("leave-swarm", "Docker's swarm mode uses port ${port}. Move the pod to another port, "+
		"or if swarm is not needed, run: `docker swarm leave`")
	AvoidDevice = define("avoid-device", "${part}. No process holds port ${port}: the kernel does, for the device ${bare-name}.")
	AvoidKernel = define("avoid-kernel", "${part}. No process holds port ${port}: the kernel does, as for NFS.")
	FindHolder  = define("find-holder", "${part}, or find the holder as root on the node: `ss -anp 'sport = :${port}'`")
	BindOnce    = define("bind-once", "${party} is in its own way: it binds port ${port} twice. "+
		"Have it bind once, or give the second bind another port.")
	DisableRpcbind = define("disable-rpcbind",
		"If the node mounts no NFSv3, run `systemctl disable --now rpcbind.socket rpcbind.service`. "+activation)
	DisableSocket = define("disable-socket",
		"Move ${party} off port ${port}, or if it is not needed, run `systemctl disable --now ${shell-unit}`. "+activation)
	FindSocketUnit = define("find-socket-unit",
		"Stop and disable the .socket unit that listens on port ${port} (systemctl list-sockets names it). "+activation)
	MoveUnit = define("move-unit",
		"Move ${party} off port ${port}, or if it is not needed run: `systemctl disable --now ${shell-unit}`")
	AvoidUnit = define("avoid-unit",
		"Use another port, or move ${party} off port ${port}, or if it is not needed run: `systemctl disable --now ${shell-unit}`")
	MoveHolder  = define("move-holder", "Move ${party} off port ${port}, or stop it.")
	AvoidHolder = define("avoid-holder", "Use another port, or stop ${party}.")
)

// Fixes that separate two parties and stop neither.
var (
	UseAnotherPort = define("use-another-port", "Use another port")
	MovePort       = define("move-port", "Move ${workload} to another port")
	PlatformStays  = define("platform-stays", "${part}, since ${workload} is part of the platform and keeps port ${port}.")
	MoveEither     = define("move-either", "Give one of the two another port than ${port}, or keep them on different nodes.")
	AvoidOrMove    = define("avoid-or-move", "Use another port, or move ${workload} off port ${port}.")
	AvoidEphemeral = define("avoid-ephemeral",
		"Choose one outside the ephemeral range ${name}, from which daemons get ports at random.")
	SpareLoopback = define("spare-loopback",
		"Or give the hostPort a hostIP, such as the node's own address, so that it leaves loopback alone.")
	MoveExternalAddr = define("move-external-address",
		"Take the node's address ${addr} off ${party}, or move the Service off port ${port}.")
	MoveNodePort = define("move-node-port",
		"Give ${party} another node port than ${port}, and keep host ports out of the node port range.")
	LeaveHealthCheck = define("leave-health-check",
		"Move the other party off port ${port}, or recreate ${party} with another healthCheckNodePort, which cannot be changed in place.")
	SeparatePorts = define("separate-ports",
		"Give each its own port. They can share it only because they set SO_REUSEPORT, or for UDP SO_REUSEADDR.")
	DeclaringIsNoCure = define("declaring-is-no-cure", "Declaring the port on both would only turn the crash into Pending.")
)

// Fixes for a claim that is in the way.
var (
	WaitForHolder  = define("wait-for-holder", "Wait: the port comes free when the terminating pod has gone.")
	WaitForRollout = define("wait-for-rollout", "Wait: the rollout is making progress, and frees a node each time that it removes an old pod.")
	MendNewPod     = define("mend-new-pod", "The rollout waits for ${party}, which is not getting ready. Mend that, or undo the rollout: "+
		"`kubectl describe pod ${shell-pod}` shows what it lacks.")
	ResumeRollout     = define("resume-rollout", "The rollout is paused. To go on: `kubectl rollout resume ${shell-workload}`")
	WaitForEarlierRun = define("wait-for-earlier-run", "Wait: it starts when the CronJob's earlier run has ended.")
	ForbidOverlap     = define("forbid-overlap", "Set concurrencyPolicy: Forbid in ${workload}, so that a run is skipped while the last one has the port.")
	WaitForOtherNode  = define("wait-for-other-node", "Wait: the port comes free on another node, when a terminating pod has gone.")
	WaitForNode       = define("wait-for-node", "Wait for ${nodes}, which is cordoned or unwell, to take pods again: the port is free there.")
	WaitForOwnJob     = define("wait-for-own-job", "Wait: the Job's pods take turns, one on each node.")
	WaitForAutoscaler = define("wait-for-autoscaler", "Wait: an autoscaler is adding a node for it.")
	ForceDelete       = define("force-delete", "The holder is stuck terminating. Check its node's kubelet and its finalizers. "+
		"Once its containers have stopped: `kubectl delete pod ${shell-pod} --force`")
	DropSurge = define("drop-surge",
		"Let the old pod go first: set maxSurge: 0 and maxUnavailable: 1 in the rolling update of ${workload}.")
	SeparateServiceLB = define("separate-service-lb", serviceLB)
	DisableTraefik    = define("disable-traefik", serviceLB+" If the bundled Traefik is not used, start k3s with --disable=traefik.")
	DropNodeName      = define("drop-node-name", "The pod sets nodeName, which bypasses the scheduler. "+
		"Select the node by label or affinity instead, or change the port. Delete any failed pods afterwards.")
	OnePodPerNode = define("one-pod-per-node", "Each node can run one pod with port ${port}. "+
		"Lower the replicas of ${workload}, add nodes, or use a Service in place of the host port.")
	MoveOrRemove = define("move-or-remove",
		"Give one of the two another port than ${port}, or keep them on different nodes, or remove ${workload}.")
)

// Fixes that replace a pod.
var (
	DeletePod    = define("delete-pod", "`kubectl delete pod ${shell-pod}`")
	MoveManifest = define("move-manifest",
		"on the node, move its manifest out of the kubelet's folder, and back once the pod has gone")
	// The file keeps the pod if the API server refuses the new one, as it does any with a container of kubectl debug.
	ReplacePod = define("replace-pod", "nothing else has its spec, so save it with `kubectl get pod ${shell-pod} -o yaml | "+
		"kubectl patch --local -f - --type merge -p 'spec: {ephemeralContainers: []}' -o yaml >${shell-file}`, "+
		"then run `kubectl replace --force -f ${shell-file}`")
	RestartPod   = define("restart-pod", "The port is free now, so restart the pod: ${part}. If it happens again: ${part 1}")
	RewriteRules = define("rewrite-rules", "Recreate the pod, which writes its rules again: ${part}.")
)

// Fixes for forwards.
var (
	FindFlush    = define("find-flush", "Then find what flushes the NAT table, such as a firewall reload.")
	ChainPortmap = define("chain-portmap",
		"Chain the portmap plugin, with the capability portMappings, in the node's CNI configuration.")
	SuspectPortmap = define("suspect-portmap",
		"If the new pod gets none either, the node's CNI configuration lacks the portmap plugin.")
	CorrectHostIP      = define("correct-host-ip", "Correct or remove the hostIP.")
	DeclareOnContainer = define("declare-on-container",
		"Declare the port on a regular container of the pod; they share one network. Recreating the pod will not help.")
	DeleteElement = define("delete-element",
		"On the node, delete the element for port ${port} from: `nft list map ${name} crio-hostports ${shell-chain}`")
	DeleteRule = define("delete-rule", "On the node, find the handle of the rule to ${end} with "+
		"`nft -a list chain ${name} cni_hostport ${shell-chain}`, "+
		"then run `nft delete rule ${name} cni_hostport ${shell-chain} handle N`."+oldFlows)
	FlushChain = define("flush-chain", "On the node, empty the dead sandbox's chain with `${name} -t nat -F ${shell-chain}`."+oldFlows)
	RereadPods = define("reread-pods", "First read the cluster's pods again: a healthy container that has started since "+
		"they were read looks just like this. Go on only if this still shows. ${part}")
	RestartCRIO = define("restart-crio",
		"Restart crio.service on the node, which leaves containers running. CRI-O 1.31 and later hold no such sockets.")
)

// Fixes for a declaration that differs from what is bound.
var (
	RemovePort = define("remove-port",
		"Remove the port from the container's ports, or correct it to the one that the program uses.")
	CheckLogOrRemovePort = define("check-log-or-remove-port",
		"Check the container's log for a failed bind. If it does not use the port, remove it from the container's ports.")
	NoFixNeeded = define("no-fix-needed", "None is needed. Keep pods off this port.")
	DeclarePort = define("declare-port", "Add {containerPort: ${port}, protocol: ${protocol}} to the ports of ${workload}, "+
		"so that the scheduler keeps other pods off it.")
	Accept       = define("accept", "Keep "+accept)
	AcceptRange  = define("accept-range", "If the range is meant, keep pods off it, and accept it with `portdrift drift -o expected`.")
	StopOrAccept = define("stop-or-accept", "Stop it if it is not needed. Otherwise keep "+accept)
)
