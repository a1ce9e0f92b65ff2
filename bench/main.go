// Bench compares nanoagent's CPU time with its peers' and with bare net/http.
// Run it from this folder, on Linux or macOS: go run .
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/bench/workload"
)

var (
	rounds   = flag.Int("rounds", 7, "measurements of each client, interleaved")
	only     = flag.String("only", "", "comma-separated `workloads` to run")
	secure   = flag.Bool("tls", false, "speak HTTP/2 over TLS, as hosted vendors do (Linux only)")
	chart    = flag.String("chart", "", "write an SVG chart to this `file`")
	profiles = flag.String("profiles", "", "write nanoagent's CPU profiles to this `folder`")

	clients = []string{"nanoagent", "fantasy", "eino", "floor"}
)

// A row holds one workload's measurements by client.
type row struct {
	workload.Workload
	samples map[string][]workload.Measurement
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	bin, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(bin)
	if err := command("go", "build", "-ldflags=-s -w", "-o", bin, "./clients/...", "./vendormock").Run(); err != nil {
		return err
	}
	url, stop, err := startVendor(filepath.Join(bin, "vendormock"))
	if err != nil {
		return err
	}
	defer stop()

	var rows []row
	for _, w := range workload.All {
		if *only != "" && !slices.Contains(strings.Split(*only, ","), w.Name) {
			continue
		}
		r, err := measure(bin, url, w)
		if err != nil {
			return err
		}
		rows = append(rows, r)
	}
	printTable(rows)
	if *chart == "" {
		return nil
	}
	return os.WriteFile(*chart, drawChart(rows), 0o644)
}

func command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Stderr = os.Stderr
	return cmd
}

func startVendor(path string) (url string, stop func(), err error) {
	cmd := command(path)
	if *secure {
		certificate := path + ".pem"
		cmd.Args = append(cmd.Args, certificate)
		if err := os.Setenv("SSL_CERT_FILE", certificate); err != nil { // so each client keeps its default transport
			return "", nil, err
		}
	}
	in, err := cmd.StdinPipe()
	if err != nil {
		return "", nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return "", nil, err
	}
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	url, err = bufio.NewReader(out).ReadString('\n')
	return strings.TrimSpace(url), func() { in.Close(); _ = cmd.Wait() }, err
}

func measure(bin, url string, w workload.Workload) (row, error) {
	r := row{w, map[string][]workload.Measurement{}}
	for round := range *rounds {
		for i := range clients {
			client := clients[(i+round)%len(clients)]
			if client == "floor" && w.InMemory {
				continue
			}
			args := []string{w.Name, url}
			if client == "nanoagent" && *profiles != "" {
				args = append(args, filepath.Join(*profiles, fmt.Sprintf("%s-%d.prof", w.Name, round)))
			}
			var m workload.Measurement
			out, err := command(filepath.Join(bin, client), args...).Output()
			if err == nil {
				err = json.Unmarshal(out, &m)
			}
			if err != nil {
				return r, fmt.Errorf("%s on %s: %w", client, w.Name, err)
			}
			r.samples[client] = append(r.samples[client], m)
		}
	}
	return r, nil
}
