package mcp_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent/tools/mcp"
)

func nodeModules(t *testing.T) string {
	dir := os.Getenv("NANOAGENT_NODE_DIR")
	if dir == "" {
		t.Skip("set NANOAGENT_NODE_DIR to a folder where npm has installed @modelcontextprotocol/{sdk,server-everything,server-filesystem}")
	}
	return filepath.Join(dir, "node_modules")
}

func npmServer(t *testing.T, name string) string {
	return filepath.Join(nodeModules(t), "@modelcontextprotocol", name, "dist", "index.js")
}

func listening(t *testing.T, script, transport string) (url string) {
	cmd := exec.CommandContext(t.Context(), "node", "-r", "./testdata/loopback.cjs", script, transport)
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "http://") {
			return lines.Text()
		}
	}
	t.Fatal("the server did not listen")
	return ""
}

func TestServerEverything(t *testing.T) {
	script := npmServer(t, "server-everything")
	for transport, path := range map[string]string{"stdio": "", "streamableHttp": "/mcp", "sse": "/sse"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			s := mcp.Server{Command: "node", Args: []string{script}}
			if path != "" {
				s = mcp.Server{URL: listening(t, script, transport) + path}
			}
			c, r := connect(t, s, mcp.Options{})
			equal(t, c.Err(), nil)
			has(t, call(t, r, "get-sum", `{"a":2,"b":3}`), "is 5")
			has(t, call(t, r, "get-tiny-image", `{}`), "<file>")
			has(t, call(t, r, "get-resource-links", `{}`), "[resource link")
			has(t, call(t, r, "get-resource-reference", `{}`), "[resource demo:")
			equal(t, strings.Count(call(t, r, "get-structured-content", `{"location":"Chicago"}`), "humidity"), 1)
		})
	}
}

func TestServerFilesystem(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c, r := connect(t, mcp.Server{Command: "node", Args: []string{npmServer(t, "server-filesystem"), dir}}, mcp.Options{})
	equal(t, c.Err(), nil)
	path := filepath.Join(dir, "a.txt")
	has(t, call(t, r, "read_text_file", fmt.Sprintf(`{"path":%q}`, path)), "error: ENOENT")
	call(t, r, "write_file", fmt.Sprintf(`{"path":%q,"content":"héllo"}`, path))
	equal(t, call(t, r, "read_text_file", fmt.Sprintf(`{"path":%q}`, path)), "héllo")
}

func TestTypeScriptClient(t *testing.T) {
	t.Parallel()
	modules := nodeModules(t)
	for _, s := range []mcp.Server{stdio("serve"), overHTTP(t, mcp.Handler(served(), mcp.ServeOptions{}))} {
		arg, _ := json.Marshal(s)
		cmd := exec.CommandContext(t.Context(), "node", "testdata/client.cjs", string(arg))
		cmd.Env = append(os.Environ(), "NODE_PATH="+modules)
		out, err := cmd.CombinedOutput()
		equal(t, err, nil)
		equal(t, string(out), "abort,echo,guarded,image\n{\"z\":7}\nerror\nimage/png\nerror\ncode -32602\n")
	}
}
