// A provider for tests, which notes what is done to each of its processes.
//
// With PROBE_EVENTS, it appends "PID EVENT" lines to that file. PROBE_KIND selects a habit:
//
//	tls           serves TLS whether or not it is asked to
//	needs-schema  works only in a process that has been asked for its schema
//	lingers       never exits by itself
//	chatters      logs more than a pipe holds before it serves
package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"log"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

const address = "example.test/tests/probe"

var kind = os.Getenv("PROBE_KIND")

func main() {
	note("started")
	server := func() tfprotov6.ProviderServer { return &provider{} }
	if kind == "tls" {
		serveTLS(server)
		return
	}
	for line := 0; kind == "chatters" && line < 1000; line++ {
		log.Printf("[INFO] %0200d", line)
	}
	check(tf6server.Serve(address, server))
	// Work after Serve, such as flushing a trace, which a kill would cut short.
	time.Sleep(200 * time.Millisecond)
	if kind == "lingers" {
		time.Sleep(time.Hour)
	}
	note("finished")
}

func serveTLS(server func() tfprotov6.ProviderServer) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	subject := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		DNSNames:     []string{"localhost"},
		NotAfter:     time.Now().Add(time.Hour),
	}
	der := must(x509.CreateCertificate(rand.Reader, subject, subject, key.Public(), key))
	certificate := tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	rpc := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&certificate)))
	plugin := tf6server.GRPCProviderPlugin{GRPCProvider: server, Name: address}
	check(plugin.GRPCServer(nil, rpc))

	socket := filepath.Join(os.TempDir(), fmt.Sprint("probe-", os.Getpid()))
	listener := must(net.Listen("unix", socket))
	fmt.Printf("1|6|unix|%s|grpc|%s\n", socket, base64.RawStdEncoding.EncodeToString(der))
	check(rpc.Serve(listener))
}

func note(event string) {
	if path := os.Getenv("PROBE_EVENTS"); path != "" {
		file := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
		must(fmt.Fprintln(file, os.Getpid(), event))
		check(file.Close())
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
