// The dRPC methods, and the faults that a test can put in their way.

package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"
	"storj.io/drpc"
)

type service struct {
	jobs *jobs

	mu sync.Mutex
	// Each strikes the next call of its Method, once. Its Action is one of:
	//   cut-before  drop the connection instead of acting
	//   cut-after   act, then drop the connection instead of replying
	//   error       answer with Text as an error
	//   hold        neither act nor reply until the caller is gone
	faults []command
}

func (s *service) obey(c command) bool {
	if c.Do != "fault" {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, c)
	return true
}

func (s *service) takeFault(method string) (fault command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := slices.IndexFunc(s.faults, func(c command) bool { return c.Method == method }); at >= 0 {
		fault = s.faults[at]
		s.faults = slices.Delete(s.faults, at, at+1)
		emit("fault", event{"method": method})
	}
	return fault
}

type handler struct {
	*service
	peer *peer
}

func (h handler) HandleRPC(stream drpc.Stream, path string) error {
	switch method := strings.TrimPrefix(path, "/provisionerd.ProvisionerDaemon/"); method {
	case "AcquireJobWithCancel":
		// Coder ends this call with Close, and keeps the text of an error to itself.
		h.acquire(stream)
		return stream.Close()
	case "UpdateJob":
		return h.unary(stream, method, "provisionerd.UpdateJobRequest", (*job).update)
	case "CommitQuota":
		return h.unary(stream, method, "provisionerd.CommitQuotaRequest", h.jobs.commitQuota)
	case "FailJob":
		return h.unary(stream, method, "provisionerd.FailedJob", (*job).fail)
	case "CompleteJob":
		return h.unary(stream, method, "provisionerd.CompletedJob", h.jobs.complete)
	case "UploadFile":
		return h.upload(stream)
	case "DownloadFile":
		return h.download(stream)
	case "/test/Echo", "/test/Produce":
		return test(stream, method)
	default:
		return fmt.Errorf("unknown rpc: %q", path)
	}
}

// test sends the request back, or as many bytes as it names.
func test(stream drpc.Stream, method string) error {
	data, err := receive(stream)
	if err != nil {
		return err
	}
	if method == "/test/Produce" {
		data = make([]byte, must(strconv.Atoi(string(data[2:]))))
	}
	return stream.MsgSend(data, raw{})
}

func (h handler) acquire(stream drpc.Stream) {
	if h.takeFault("Acquire").Action != "" {
		return
	}
	emit("acquiring", event{})
	ended := make(chan error, 1)
	go func() {
		_, err := receive(stream)
		ended <- err
	}()
	var offer []byte
	select {
	case offer = <-h.jobs.queue:
	case err := <-ended:
		emit("acquire-ended", event{"canceled": err == nil})
		if err != nil {
			return
		}
		select {
		case offer = <-h.jobs.racing:
		default:
		}
	}
	h.jobs.assign(offer, h.peer.name)
	_ = stream.MsgSend(offer, raw{})
}

type action func(*job, message) (message, error)

func (h handler) unary(stream drpc.Stream, method string, request protoreflect.FullName, act action) error {
	data, err := receive(stream)
	if err != nil {
		return err
	}
	in, err := decode(request, data)
	if err != nil {
		return err
	}
	if method == "UpdateJob" && (in.has("template_variables") || in.has("readme")) {
		method = "Declare"
	}
	return h.despiteFaults(stream, method, func() ([]byte, error) {
		out, err := h.jobs.with(in, h.peer.name, act)
		call := event{"method": method, "job": in.text("job_id"), "body": data}
		if err != nil {
			call["error"] = err.Error()
		}
		emit("call", call)
		return out, err
	})
}

func (h handler) despiteFaults(stream drpc.Stream, method string, act func() ([]byte, error)) error {
	switch fault := h.takeFault(method); fault.Action {
	case "cut-after":
		_, _ = act()
		fallthrough
	case "cut-before":
		h.peer.cut()
		return nil
	case "error":
		return errors.New(fault.Text)
	case "hold":
		<-stream.Context().Done()
		return nil
	}
	out, err := act()
	if err != nil {
		return err
	}
	return stream.MsgSend(out, raw{})
}
