// Command server stands in for a Coder server in provisionerd's tests.
//
// It speaks through the same WebSocket, yamux and dRPC libraries as Coder, and keeps a table of
// jobs. A test steers it with lines of JSON on standard input, and reads what happened from lines
// of JSON on standard output. It exits when its input ends.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

var (
	descriptors = flag.String("descriptors", "", "the FileDescriptorSet of provisionerd/coderd.proto")
	apiMinor    = flag.Int("api-minor", 18, "the newest minor API version to accept")
	buildInfo   = flag.String("build-info", "1.18", "the API version to advertise; empty for none")
	orgs        = flag.String("organizations", "main", "the user's organizations, comma-separated")
	ping        = flag.Duration("ping", 30*time.Second, "the interval of yamux and WebSocket pings")
	tlsFile     = flag.String("tls", "", "a PEM file with the certificate and key to serve")
	clientCA    = flag.String("client-ca", "", "a PEM file with the authority of client certificates")
)

type event map[string]any

var output sync.Mutex

func emit(kind string, fields event) {
	fields["event"] = kind
	output.Lock()
	defer output.Unlock()
	check(json.NewEncoder(os.Stdout).Encode(fields))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// A command's meaning, and which of its fields count, depends on Do.
type command struct {
	Do     string
	ID     string
	Data   []byte
	Method string
	Action string
	Text   string
	Number int
}

func main() {
	flag.Parse()
	loadMessages(*descriptors)
	jobs := newJobs()
	service := &service{jobs: jobs}
	scripts := &scripts{texts: map[string]string{}}
	gate := &gate{service: service, scripts: scripts, peers: map[*peer]bool{}}

	listener := listen()
	server := &http.Server{Handler: gate.routes(), ErrorLog: log.New(io.Discard, "", 0)}
	go func() { check(server.Serve(listener)) }()
	emit("listening", event{"port": listener.Addr().(*net.TCPAddr).Port})

	for input := json.NewDecoder(os.Stdin); input.More(); {
		var next command
		check(input.Decode(&next))
		if !gate.obey(next) && !service.obey(next) && !jobs.obey(next) && !scripts.obey(next) {
			log.Fatalf("unknown command %q", next.Do)
		}
		emit("done", event{})
	}
}

func listen() net.Listener {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	if *tlsFile == "" {
		return listener
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(*tlsFile, *tlsFile))},
		NextProtos:   []string{"h2", "http/1.1"},
	}
	if *clientCA != "" {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		config.ClientCAs.AppendCertsFromPEM(must(os.ReadFile(*clientCA)))
	}
	return tls.NewListener(listener, config)
}
