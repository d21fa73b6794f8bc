package wording

// Answers for someone who can read only one namespace.
var (
	OnlyOneNamespace = define("only-one-namespace", "only the pods of namespace ${name} were read; "+
		"the others take the right to list pods, nodes and Services in all namespaces")
	OnlyOnePod = define("only-one-pod",
		"only this pod was read, for lack of the right to list pods in namespace ${name}")
	EventsUnread   = define("events-unread", "portdrift's own Events may name the holder, and could not be read: ${name}")
	EventsNeedList = define("events-need-list",
		"portdrift's own Events may name the holder, and take the right to list events in namespace ${name}")
	ClaimedByUnseen = define("claimed-by-unseen",
		"the scheduler finds a host port of the pod (${keys}) claimed, by a pod that could not be seen")
	AlsoClaimedByUnseen = define("also-claimed-by-unseen", "On ${count:more-node}, the claim is that of a pod that could not be seen.")
	MayBeClaimed        = define("may-be-claimed", "On ${nodes}, ${part}. Whether the pod selects that node could not be seen.")
	AskWhoClaims        = define("ask-who-claims", "Use another host port, or have someone with the Role portdrift-query run "+
		"`portdrift why pod/${bare-name} -n ${name}`, which names the holder.")
	NotYetScheduled = define("not-yet-scheduled", "the scheduler has yet to place the pod, and the nodes could not be seen")
	NoPodToJudge    = define("no-pod-to-judge", "${workload} has no pod, and the nodes could not be seen")
)

// What portdrift's Events add to such an answer.
var (
	BlockedByEvent = define("blocked-by-event", "Blocked, says portdrift's Event of ${age} ago. ${name}")
	EventSays      = define("event-says", "portdrift's Event of ${age} ago says: ${name}")
	EventOutdated  = define("event-outdated", "portdrift's Event of ${age} ago may no longer hold, since ${part}. It said: ${name}")
	EventResolved  = define("event-resolved", "Resolved ${age} ago, says portdrift's Event: ${name}")
	NotRefreshed   = define("not-refreshed", "it has not been written again")
	OfEarlierPod   = define("of-earlier-pod", "it is about an earlier pod")
	PlacedSince    = define("placed-since", "the pod has a node now")
	RestartedSince = define("restarted-since", "the pod has restarted and is ready")
	EndedSince     = define("ended-since", "the pod has finished")
)
