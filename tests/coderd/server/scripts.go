// The agents' bootstrap scripts.

package main

import (
	"io"
	"net/http"
	"strings"
	"sync"
)

// The access URL of the tests' jobs, which is not the address that daemons dial.
const accessURL = "https://coder.example.com/"

type scripts struct {
	mu sync.Mutex
	// By "OS/ARCH", with the placeholders that a provisioner's variable has.
	texts map[string]string
	// The status with which to refuse, 0 to answer, or -1 to say nothing at all.
	refusal int
}

func (s *scripts) obey(c command) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c.Do {
	case "script":
		s.texts[c.ID] = c.Text
	case "refuse-scripts":
		s.refusal = c.Number
	default:
		return false
	}
	return true
}

func (s *scripts) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	text, found := s.texts[r.PathValue("os")+"/"+r.PathValue("arch")]
	refusal := s.refusal
	s.mu.Unlock()
	switch {
	case refusal < 0:
		<-r.Context().Done()
	case refusal > 0:
		reply(w, refusal, event{"message": "Refused on purpose."})
	case !found:
		http.NotFound(w, r)
	default:
		filler := strings.NewReplacer("${ACCESS_URL}", accessURL, "${AUTH_TYPE}", "token")
		_, _ = io.WriteString(w, filler.Replace(text))
	}
}
