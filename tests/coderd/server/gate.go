// The HTTP side: who gets in, and the connections of those who did.

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/hashicorp/yamux"
	"storj.io/drpc/drpcserver"
)

const keyHeader = "Coder-Provisioner-Daemon-Key"

var credentials = map[string]string{
	keyHeader:                      "the-provisioner-key",
	"Coder-Provisioner-Daemon-PSK": "the-pre-shared-key",
	"Coder-Session-Token":          "the-user-token",
}

type gate struct {
	service *service
	scripts *scripts

	mu    sync.Mutex
	peers map[*peer]bool
	// The status with which to refuse every upgrade, or 0.
	refusal int
}

// A peer is one daemon's connection.
type peer struct {
	net.Conn
	name   string
	socket *websocket.Conn
	silent atomic.Bool
}

// Write swallows everything once the peer is silenced, as a dead route would.
func (p *peer) Write(data []byte) (int, error) {
	if p.silent.Load() {
		return len(data), nil
	}
	return p.Conn.Write(data)
}

func (p *peer) cut() {
	_ = p.socket.CloseNow()
}

func (g *gate) obey(c command) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	each := func(do func(*peer)) {
		for p := range g.peers {
			do(p)
		}
	}
	switch c.Do {
	case "refuse":
		g.refusal = c.Number
	case "cut":
		each((*peer).cut)
	case "close":
		each(func(p *peer) { go p.socket.Close(websocket.StatusCode(c.Number), "") })
	case "silence":
		each(func(p *peer) { p.silent.Store(true) })
	default:
		return false
	}
	return true
}

func (g *gate) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v2/buildinfo", func(w http.ResponseWriter, r *http.Request) {
		if *buildInfo == "" {
			http.NotFound(w, r)
			return
		}
		reply(w, http.StatusOK, event{"provisioner_api_version": *buildInfo})
	})
	mux.HandleFunc("GET /api/v2/provisionerkeys/{key}", func(w http.ResponseWriter, r *http.Request) {
		if authenticate(w, r) {
			reply(w, http.StatusOK, event{"name": "ci", "tags": event{"region": "north"}})
		}
	})
	mux.HandleFunc("GET /api/v2/users/me/organizations", func(w http.ResponseWriter, r *http.Request) {
		var list []event
		for _, name := range strings.Split(*orgs, ",") {
			list = append(list, event{"id": "id-of-" + name, "name": name})
		}
		if authenticate(w, r) {
			reply(w, http.StatusOK, list)
		}
	})
	mux.Handle("GET /api/v2/init-script/{os}/{arch}", g.scripts)
	mux.HandleFunc("GET /api/v2/organizations/{org}/provisionerdaemons/serve", g.upgrade)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		emit("request", event{"path": r.URL.Path, "query": r.URL.Query(), "headers": r.Header})
		mux.ServeHTTP(w, r)
	})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func authenticate(w http.ResponseWriter, r *http.Request) bool {
	given, valid := 0, 0
	for header, secret := range credentials {
		for _, value := range r.Header.Values(header) {
			given++
			if value == secret {
				valid++
			}
		}
	}
	if given != 1 || valid != 1 {
		reply(w, http.StatusUnauthorized, event{"message": "Send exactly one valid credential."})
		return false
	}
	return true
}

func (g *gate) admit(w http.ResponseWriter, r *http.Request) bool {
	g.mu.Lock()
	refusal := g.refusal
	g.mu.Unlock()
	query := r.URL.Query()
	var minor int
	_, badVersion := fmt.Sscanf(query.Get("version"), "1.%d", &minor)
	switch {
	case refusal != 0:
		w.Header().Set("Location", "/elsewhere")
		reply(w, refusal, event{"message": "Refused on purpose.", "detail": "The test said so."})
	case !authenticate(w, r):
	case badVersion != nil || minor > *apiMinor:
		wrong := []event{{"field": "version", "detail": "too new"}}
		reply(w, http.StatusBadRequest, event{"message": "Wrong version.", "validations": wrong})
	case query.Get("provisioner") != "terraform":
		reply(w, http.StatusBadRequest, event{"message": "Wrong provisioner."})
	case query.Has("tag") && r.Header.Get(keyHeader) != "":
		reply(w, http.StatusForbidden, event{"message": "A key brings its own tags."})
	default:
		return true
	}
	return false
}

func (g *gate) upgrade(w http.ResponseWriter, r *http.Request) {
	if !g.admit(w, r) {
		emit("refused", event{})
		return
	}
	options := &websocket.AcceptOptions{CompressionMode: websocket.CompressionDisabled}
	socket, err := websocket.Accept(w, r, options)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	conn := websocket.NetConn(ctx, socket, websocket.MessageBinary)
	// NetConn removes the limit, so it is set afterwards.
	socket.SetReadLimit(256 << 10)
	p := &peer{Conn: conn, name: r.URL.Query().Get("name"), socket: socket}

	g.mu.Lock()
	g.peers[p] = true
	g.mu.Unlock()
	emit("connected", event{})
	g.serve(ctx, p)
	g.mu.Lock()
	delete(g.peers, p)
	g.mu.Unlock()
	emit("disconnected", event{})
}

func (g *gate) serve(ctx context.Context, p *peer) {
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	config.KeepAliveInterval = *ping
	session := must(yamux.Server(p, config))
	go pingLikeAProxy(ctx, p)
	_ = drpcserver.New(handler{g.service, p}).Serve(ctx, session)
	p.cut()
}

func pingLikeAProxy(ctx context.Context, p *peer) {
	for range time.Tick(*ping) {
		if p.silent.Load() || p.socket.Ping(ctx) != nil {
			return
		}
		emit("pong", event{})
	}
}
