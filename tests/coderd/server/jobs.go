// The table of jobs, with the rules by which Coder accepts or refuses a call about one.

package main

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"
)

type jobs struct {
	queue chan []byte
	// Jobs that are handed out only in answer to a CancelAcquire.
	racing chan []byte
	files  sync.Map

	mu     sync.Mutex
	byID   map[string]*job
	budget int32
}

type job struct {
	owner string
	// closed means completed, failed or reaped; completed means by CompleteJob.
	canceled, closed, completed bool
	declared                    bool
}

var (
	errDuplicate = errors.New("duplicate key value violates unique constraint")
	errText      = errors.New("invalid byte sequence for encoding UTF8")
)

func newJobs() *jobs {
	return &jobs{
		queue:  make(chan []byte, 64),
		racing: make(chan []byte, 64),
		byID:   map[string]*job{},
		budget: -1,
	}
}

func (j *jobs) obey(c command) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch c.Do {
	case "enqueue":
		j.queue <- c.Data
	case "race":
		j.racing <- c.Data
	case "cancel":
		j.byID[c.ID].canceled = true
	case "reap":
		j.byID[c.ID].closed = true
	case "budget":
		j.budget = int32(c.Number)
	default:
		return false
	}
	return true
}

func (j *jobs) assign(offer []byte, owner string) {
	if id := must(decode("provisionerd.AcquiredJob", offer)).text("job_id"); id != "" {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.byID[id] = &job{owner: owner}
		emit("acquired", event{"job": id})
	}
}

// with acts on the job that a request names, if it is the caller's.
func (j *jobs) with(in message, caller string, act action) ([]byte, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	job := j.byID[in.text("job_id")]
	if job == nil || job.owner != caller {
		return nil, errors.New("you don't own this job")
	}
	out, err := act(job, in)
	if err != nil {
		return nil, err
	}
	return out.encode(), nil
}

func storable(text string) bool {
	return utf8.ValidString(text) && !strings.Contains(text, "\x00")
}

func (j *job) update(in message) (message, error) {
	out := newMessage("provisionerd.UpdateJobResponse").set("canceled", j.canceled)
	for _, line := range in.list("logs") {
		if !storable(line.text("output")) {
			return out, errText
		}
	}
	if !storable(string(in.get("readme").Bytes())) {
		return out, errText
	}
	if in.has("template_variables") || in.has("workspace_tags") {
		if j.declared {
			return out, errDuplicate
		}
		j.declared = true
	}
	return out, resolveVariables(in, out)
}

func resolveVariables(in, out message) error {
	given := map[string]string{}
	for _, value := range in.list("user_variable_values") {
		given[value.text("name")] = value.text("value")
	}
	for _, variable := range in.list("template_variables") {
		name := variable.text("name")
		value, ok := given[name]
		if !ok {
			value = variable.text("default_value")
		}
		if value == "" && variable.get("required").Bool() {
			return fmt.Errorf("required template variables lack values: %s", name)
		}
		out.add("variable_values").set("name", name).set("value", value).
			set("sensitive", variable.get("sensitive").Bool())
	}
	return nil
}

func (j *jobs) commitQuota(_ *job, in message) (message, error) {
	cost := int32(in.get("daily_cost").Int())
	out := newMessage("provisionerd.CommitQuotaResponse").set("budget", j.budget)
	if j.budget < 0 || cost <= j.budget {
		out.set("ok", true).set("credits_consumed", cost)
	}
	return out, nil
}

func (j *job) fail(in message) (message, error) {
	out := newMessage("provisionerd.Empty")
	if j.closed {
		return out, errors.New("job already completed")
	}
	if !storable(in.text("error")) {
		return out, errText
	}
	j.closed = true
	return out, nil
}

// complete accepts even a job that was reaped or failed.
func (j *jobs) complete(job *job, in message) (message, error) {
	out := newMessage("provisionerd.Empty")
	if job.completed {
		return out, errDuplicate
	}
	if hash := in.child("template_import").get("module_files_hash").Bytes(); len(hash) > 0 {
		if _, found := j.files.Load(hex.EncodeToString(hash)); !found {
			return out, errors.New("the module files were never uploaded")
		}
	}
	job.closed, job.completed = true, true
	return out, nil
}
