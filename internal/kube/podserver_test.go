package kube_test

import (
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/portdrift/portdrift/internal/kube/kubetest"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/testenv/testpod"
)

// podServer serves numbered pods, which it makes as it sends them, and no other objects.
type podServer struct {
	kubetest.Guarded
	pods int
	// streams is false for a server that can only list in pages.
	streams bool
	// hung answers nothing, and forbidden is a resource that may not be read.
	hung      bool
	forbidden string
	// changes go to the watch of pods.
	changes chan watch.Event
}

func newPodServer(pods int, streams bool) *podServer {
	return &podServer{pods: pods, streams: streams, changes: make(chan watch.Event)}
}

func (s *podServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Lock()
	count, hung, forbidden := s.pods, s.hung, s.forbidden
	s.Unlock()
	resource, query := path.Base(r.URL.Path), r.URL.Query()
	if resource != "pods" {
		count = 0
	}
	switch initial := query.Has("sendInitialEvents"); {
	case hung:
		<-r.Context().Done()
	case resource == "version":
		_, _ = io.WriteString(w, `{"gitVersion": "v1.34.3"}`)
	case resource == forbidden, resource == "events":
		kubetest.Refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
	case initial && !s.streams:
		kubetest.Refuse(w, http.StatusUnprocessableEntity, metav1.StatusReasonInvalid)
	case query.Has("watch"):
		s.watch(w, r, resource, count, initial)
	default:
		kubetest.Reply(w, page(resource, count, query))
	}
}

// page ignores the limit when asked for version 0, as the real server does.
func page(resource string, count int, query url.Values) runtime.Object {
	meta := metav1.ListMeta{ResourceVersion: "1"}
	switch resource {
	case "nodes":
		return &corev1.NodeList{ListMeta: meta}
	case "services":
		return &corev1.ServiceList{ListMeta: meta}
	}
	from, _ := strconv.Atoi(query.Get("continue"))
	if limit, _ := strconv.Atoi(query.Get("limit")); limit > 0 && from+limit < count && query.Get("resourceVersion") != "0" {
		count, meta.Continue = from+limit, strconv.Itoa(from+limit)
	}
	list := &corev1.PodList{ListMeta: meta}
	for number := from; number < count; number++ {
		list.Items = append(list.Items, *testpod.Numbered(number))
	}
	return list
}

func (s *podServer) watch(w http.ResponseWriter, r *http.Request, resource string, count int, initial bool) {
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
	frames := streaming.NewEncoder(kubetest.Protobuf.StreamSerializer.NewFrameWriter(w), kubetest.Protobuf.StreamSerializer)
	send := func(kind watch.EventType, item runtime.Object) {
		_ = frames.Encode(&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: kubetest.Encode(item)}})
	}
	if initial {
		for number := range count {
			send(watch.Added, testpod.Numbered(number))
		}
		end := map[string]object.API{"pods": &corev1.Pod{}, "nodes": &corev1.Node{}, "services": &corev1.Service{}}[resource]
		end.SetResourceVersion("1")
		end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		send(watch.Bookmark, end)
	}
	changes := s.changes
	if resource != "pods" {
		changes = nil
	}
	for {
		w.(http.Flusher).Flush()
		select {
		case change := <-changes:
			if send(change.Type, change.Object); change.Type == watch.Error {
				return
			}
		case <-r.Context().Done():
			return
		}
	}
}
