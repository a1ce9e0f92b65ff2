// Chat is a conversation that survives a restart. Quit it, or kill it in the
// middle of an answer, and run it again.
//
// It uses the model that the environment names, or else a scripted one.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/tools/recall"
)

func main() {
	dir := flag.String("dir", "chat-data", "the folder that keeps the conversation")
	flag.Parse()
	log.SetFlags(0)

	model, err := provider.FromEnv()
	if errors.Is(err, provider.ErrNoProvider) {
		fmt.Println("No API key is set, so the model is scripted. The session and its files are real.")
		model = nanoagent.ChatFunc(scripted)
	} else if err != nil {
		log.Fatal(err)
	}
	if err := chat(context.Background(), model, *dir, os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func chat(ctx context.Context, model nanoagent.LLMProvider, dir string, in io.Reader, out io.Writer) error {
	session, err := open(model, dir)
	if err != nil {
		return err
	}
	earlier, err := session.Messages(ctx)
	if err != nil {
		return err
	}
	for _, m := range earlier {
		if m.Role != nanoagent.RoleTool && m.Text() != "" {
			fmt.Fprintf(out, "%s: %s\n", m.Role, printable(m.Text()))
		}
	}
	show := func(res *nanoagent.Result, err error) {
		if err != nil {
			fmt.Fprintln(out, "error:", printable(err.Error()))
		} else {
			fmt.Fprintln(out, "assistant:", printable(res.Text()))
		}
	}

	if status, err := session.Status(ctx); err != nil {
		return err
	} else if status.Open { // the last run ended in the middle of a turn
		show(session.Resume(ctx))
	}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 1<<20)
	for fmt.Fprint(out, "> "); lines.Scan(); fmt.Fprint(out, "> ") {
		if line := strings.TrimSpace(lines.Text()); line != "" {
			show(session.Run(ctx, []nanoagent.Message{nanoagent.User(line)}))
		}
	}
	fmt.Fprintln(out)
	return lines.Err()
}

func open(model nanoagent.LLMProvider, dir string) (*nanoagent.Session, error) {
	sessions, err := filestore.OpenSessions(filepath.Join(dir, "sessions"))
	if err != nil {
		return nil, err
	}
	memory, err := filestore.OpenMemory(filepath.Join(dir, "memory"))
	if err != nil {
		return nil, err
	}
	agent := &nanoagent.Agent{
		Provider: model,
		Tools:    nanoagent.NewRegistry(recall.Tools(memory)...),
		Store:    sessions,
		Memory:   memory,
	}
	return agent.Session(nanoagent.Key{Owner: "me", ID: "chat"}), nil
}

// printable drops control characters, so that a model cannot drive the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, s)
}

// scripted shows that it was sent the earlier conversation.
func scripted(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	first := req.Messages[0].Parts[0].Text
	return providertest.Reply(fmt.Sprintf("Message %d. You began with %q.", (len(req.Messages)+1)/2, first))(ctx, req)
}
