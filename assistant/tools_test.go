package assistant_test

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/tools/shell"
)

func TestPortsOpenOnlyToTheOwner(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil || shell.Check() != nil {
		t.Skip("needs bash and a sandbox")
	}
	port := listenOnAClosedPort(t)
	connect := fmt.Sprintf(`call exec {"command": "bash -c ': </dev/tcp/127.0.0.1/%d' && echo through"}`, port)
	h := hometest.New(t)
	if strings.Contains(start(t, h).say(owner, "%s", connect), "through") {
		t.Skip("ports are limited from Linux 6.7")
	}
	for _, setting := range []string{fmt.Sprintf(`"allowed_ports": [%d]`, port), `"allow_any_port": true`} {
		h.Write(".nanoagent/config.json", `{"tools": {"exec": {`+setting+`}}}`)
		r := start(t, h)
		holds(t, r.say(owner, "%s", connect), "through")
		holds(t, r.say(guest, "%s", connect), "!through")
	}
}

// listenOnAClosedPort avoids the range that the system hands out, which commands may reach.
func listenOnAClosedPort(t *testing.T) int {
	for port := 24000; port < 24100; port++ {
		if l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			t.Cleanup(func() { _ = l.Close() })
			return port
		}
	}
	t.Skip("no port is free")
	return 0
}
