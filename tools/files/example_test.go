package files_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/files"
)

func Example() {
	dir, _ := os.MkdirTemp("", "workspace")
	defer os.RemoveAll(dir)

	tools, err := files.New(files.Options{Workspace: dir})
	if err != nil {
		log.Fatal(err)
	}
	registry := nanoagent.NewRegistry(tools...) // for Agent.Tools

	ctx := context.Background()
	_, _ = registry.Call(ctx, "write_file", []byte(`{"path": "notes/todo.md", "content": "milk\neggs\n"}`))
	out, _ := registry.Call(ctx, "grep", []byte(`{"pattern": "egg"}`))
	fmt.Print(out.Text())
	// Output: notes/todo.md:2:eggs
}
