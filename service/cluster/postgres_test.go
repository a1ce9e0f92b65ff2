//go:build unix

package cluster_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

// A postgres is a server that one test has to itself, and so may restart.
type postgres struct {
	t        *testing.T
	bin, dir string
	port     int
	server   *exec.Cmd
}

const nobody = 65534 // PostgreSQL will not run as root

func privatePostgres(t *testing.T) *postgres {
	p := &postgres{t: t, bin: os.Getenv("NANOAGENT_PG_BIN")}
	if p.bin == "" {
		t.Skip("to run this test, set NANOAGENT_PG_BIN to the folder that holds initdb and postgres (see pg_config --bindir)")
	}
	var err error
	p.dir, err = os.MkdirTemp("", "nanoagent-pg") // another user cannot enter t.TempDir
	rt.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(p.dir) })
	if os.Geteuid() == 0 {
		rt.Must(t, os.Chown(p.dir, nobody, nobody))
	}
	if out, err := p.command("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	// Below the ephemeral range, or a client could be given the port while the server is down.
	for p.port = 20000 + os.Getpid()%10000; ; p.port++ {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", p.port)); err == nil {
			rt.Must(t, l.Close())
			break
		}
	}
	t.Cleanup(p.crash)
	p.start()
	return p
}

func (p *postgres) url() string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/postgres?sslmode=disable", p.port)
}

func (p *postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, name), append(args, "-D", filepath.Join(p.dir, "data"))...)
	if cmd.Dir = p.dir; os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

func (p *postgres) start() {
	server := p.command("postgres", "-p", fmt.Sprint(p.port), "-h", "127.0.0.1", "-k", "")
	rt.Must(p.t, server.Start())
	p.server = server
	rt.Eventually(p.t, "PostgreSQL is up", func() bool {
		conn, err := pgx.Connect(p.t.Context(), p.url())
		return err == nil && conn.Close(p.t.Context()) == nil
	})
}

// crash stops the server without a checkpoint, so that the next start is a recovery.
func (p *postgres) crash() {
	if p.server != nil {
		_ = p.server.Process.Signal(syscall.SIGQUIT)
		_ = p.server.Wait()
		p.server = nil
	}
}
