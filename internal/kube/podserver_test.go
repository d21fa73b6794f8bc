package kube_test

import (
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/portdrift/portdrift/internal/kube/kubetest"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/testenv/testpod"
)

// podServer is a fake API server with numbered pods, which it generates as it sends them. It has no
// nodes or Services, and sends no periodic bookmarks.
type podServer struct {
	kubetest.Guarded
	podServerState
	// lists counts the full lists of nodes, pods and Services that were started, paged or streamed.
	lists int
}

type podServerState struct {
	// pods is how many pods a list returns. It does not reflect history.
	pods int
	// streams is false for a server that can only list in pages.
	streams bool
	// latency delays the start of each response, and eventDelay each watch event.
	latency, eventDelay time.Duration
	// watchLatency delays the start of watches only.
	watchLatency time.Duration
	// unavailable fails every new request. forbidden is a resource that may not be read.
	unavailable bool
	forbidden   string
	// history[i] is the change to a pod at resource version i+2.
	history []watch.Event
	// A watch of pods from before the resource version compacted has expired.
	compacted int
	// With no Events or no Deployments, reading those is forbidden.
	events      []corev1.Event
	deployments []appsv1.Deployment
	// changed is closed and replaced on each change of this state.
	changed chan struct{}
}

func (s podServerState) revision() int { return len(s.history) + 1 }

func newPodServer(pods int, streams bool) *podServer {
	return &podServer{podServerState: podServerState{pods: pods, streams: streams, changed: make(chan struct{})}}
}

func (s *podServer) state() (state podServerState) {
	s.With(func() { state = s.podServerState })
	return state
}

func (s *podServer) update(change func()) {
	s.With(func() {
		change()
		close(s.changed)
		s.changed = make(chan struct{})
	})
}

func (s *podServer) changePod(change watch.EventType, number int) {
	s.update(func() {
		pod := testpod.Numbered(number)
		pod.ResourceVersion = strconv.Itoa(s.revision() + 1)
		s.history = append(s.history, watch.Event{Type: change, Object: pod})
	})
}

// expire ends the watch of pods as too old, and sets the number of pods for the next list.
func (s *podServer) expire(pods int) {
	s.update(func() {
		s.pods = pods
		s.history = append(s.history, watch.Event{})
		s.compacted = s.revision()
	})
}

func delay(r *http.Request, duration time.Duration) (completed bool) {
	select {
	case <-time.After(duration):
		return true
	case <-r.Context().Done():
		return false
	}
}

func (s *podServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resource, query := path.Base(r.URL.Path), r.URL.Query()
	streamed := query.Has("sendInitialEvents")
	paged := query.Get("limit") != "1" && !query.Has("watch") && !query.Has("continue")
	if (streamed || paged) && resource != "events" && resource != "deployments" && resource != "version" {
		s.With(func() { s.lists++ })
	}
	if !delay(r, s.state().latency) {
		return
	}
	state := s.state()
	switch {
	case state.unavailable:
		kubetest.Refuse(w, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
	case resource == "version":
		_, _ = io.WriteString(w, `{"gitVersion": "v1.34.3"}`)
	case resource == state.forbidden, resource == "events" && state.events == nil, resource == "deployments" && state.deployments == nil:
		kubetest.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
	case streamed && (!state.streams || resource == "events" || resource == "deployments"):
		kubetest.Refuse(w, http.StatusUnprocessableEntity, metav1.StatusReasonInvalid)
	case !query.Has("watch"):
		kubetest.Reply(w, state.page(resource, query))
	case delay(r, state.watchLatency):
		s.watch(w, r, resource)
	}
}

// page ignores the limit when asked for version 0, as the real server does.
func (s podServerState) page(resource string, query url.Values) runtime.Object {
	meta := metav1.ListMeta{ResourceVersion: strconv.Itoa(s.revision())}
	switch resource {
	case "nodes":
		return &corev1.NodeList{ListMeta: meta}
	case "services":
		return &corev1.ServiceList{ListMeta: meta}
	case "deployments":
		return &appsv1.DeploymentList{ListMeta: meta, Items: s.deployments}
	case "events":
		return &corev1.EventList{ListMeta: meta, Items: s.events}
	}
	from, _ := strconv.Atoi(query.Get("continue"))
	limit, _ := strconv.Atoi(query.Get("limit"))
	end := s.pods
	if limit > 0 && from+limit < end && query.Get("resourceVersion") != "0" {
		end = from + limit
		meta.Continue = strconv.Itoa(end)
	}
	list := &corev1.PodList{ListMeta: meta}
	for number := from; number < end; number++ {
		list.Items = append(list.Items, *testpod.Numbered(number))
	}
	return list
}

func (s *podServer) watch(w http.ResponseWriter, r *http.Request, resource string) {
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
	serializer := kubetest.Protobuf.StreamSerializer
	frames := streaming.NewEncoder(serializer.NewFrameWriter(w), serializer)
	send := func(kind watch.EventType, item runtime.Object) {
		_ = frames.Encode(&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: kubetest.Encode(item)}})
	}
	query := r.URL.Query()
	timeout := time.After(time.Duration(kubetest.Must(strconv.Atoi(query.Get("timeoutSeconds")))) * time.Second)
	sent, _ := strconv.Atoi(query.Get("resourceVersion"))
	if query.Has("sendInitialEvents") {
		state := s.state()
		for number := 0; resource == "pods" && number < state.pods; number++ {
			send(watch.Added, testpod.Numbered(number))
		}
		sent = state.revision()
		end := map[string]object.API{"pods": &corev1.Pod{}, "nodes": &corev1.Node{}, "services": &corev1.Service{}}[resource]
		end.SetResourceVersion(strconv.Itoa(sent))
		end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		send(watch.Bookmark, end)
	}
	for {
		w.(http.Flusher).Flush()
		state := s.state()
		var nextEvent <-chan time.Time
		switch {
		case state.unavailable:
			send(watch.Error, &metav1.Status{Code: http.StatusInternalServerError, Reason: metav1.StatusReasonInternalError})
			return
		case resource != "pods":
		case sent < state.compacted:
			send(watch.Error, &metav1.Status{Code: http.StatusGone, Reason: metav1.StatusReasonExpired})
			return
		case sent < state.revision():
			nextEvent = time.After(state.eventDelay)
		}
		select {
		case <-nextEvent:
			send(state.history[sent-1].Type, state.history[sent-1].Object)
			sent++
		case <-state.changed:
		case <-timeout:
			return
		case <-r.Context().Done():
			return
		}
	}
}
