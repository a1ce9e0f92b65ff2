package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/nanoagent/nanoagent/assistant/internal/termtext"
)

// say writes a line to standard output, and note to standard error. Both may
// carry text from a model, a server or a file, so neither lets an escape code out.
func (c *call) say(format string, args ...any)  { line(c.Out, format, args...) }
func (c *call) note(format string, args ...any) { line(c.Err, format, args...) }

func line(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, termtext.Clean(fmt.Sprintf(format, args...)))
}

// table writes rows in columns, each cell on one line.
func (c *call) table(rows [][]string) error {
	w := tabwriter.NewWriter(c.Out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = strings.NewReplacer("\n", " ", "\t", " ").Replace(termtext.Clean(cell))
		}
		line(w, "%s", strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	return w.Flush()
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// attended reports whether there is a person to answer a question.
func (c *call) attended() bool { return isTerminal(c.In) && isTerminal(c.Err) }

func (c *call) confirm(ctx context.Context, question string) (bool, error) {
	c.note("%s [y/N]", question)
	reply, err := c.readReply(ctx)
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(reply)), err
}

// readReply returns the next line that is typed, trimmed.
func (c *call) readReply(ctx context.Context) (string, error) {
	reply := make(chan string, 1)
	go func() { // a read from a terminal cannot be cancelled, and the process ends after a cancel
		line, _ := bufio.NewReader(c.In).ReadString('\n')
		reply <- strings.TrimSpace(line)
	}()
	select {
	case line := <-reply:
		return line, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
