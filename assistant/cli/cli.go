// Package cli is the nanoagent command, as a function.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/internal/termtext"
)

// Env is what the command sees of its process. Only Dir may be empty.
type Env struct {
	In       io.Reader
	Out, Err io.Writer // safe for concurrent use
	Getenv   func(string) string
	Dir      string // the current folder, whose config.json is read
}

// The exit codes.
const (
	exitOK          = 0
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// A call is one run of the command.
type call struct {
	Env
	flags
	args []string // after the subcommand's name
}

type command struct {
	run     func(*call, context.Context) error
	maxArgs int
	flags   string // beside those that all commands take
}

func commands() map[string]command {
	return map[string]command{
		"":          {(*call).chat, 0, "m message"},
		"init":      {(*call).initHome, 0, ""},
		"gateway":   {(*call).gateway, 0, ""},
		"serve":     {(*call).serve, 0, "listen"},
		"sessions":  {(*call).sessions, 2, "owner"},
		"cron":      {(*call).cron, 2, "at every cron tz name to"},
		"providers": {(*call).providers, 0, ""},
		"models":    {(*call).models, 1, ""},
		"login":     {(*call).login, 1, ""},
		"mcp":       {(*call).mcp, 0, ""},
		"doctor":    {(*call).doctor, 0, ""},
		"import":    {(*call).importHome, 1, "owner"},
		"version":   {(*call).version, 0, "version"},
		"help":      {(*call).help, 1, ""},
	}
}

// A usageError is a mistake on the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

// Run runs the command with the arguments that follow its name, and returns its
// exit code: 0, 1 for a failure, 2 for a mistake in args, or 130 if ctx ended a turn.
func Run(ctx context.Context, args []string, env Env) int {
	c := &call{Env: env}
	err := c.dispatch(ctx, args)
	if errors.Is(err, flag.ErrHelp) {
		err = c.help(ctx)
	}
	_, usage := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return exitOK
	case usage:
		c.note(`nanoagent: %v. See "nanoagent help".`, err)
		return exitUsage
	case ctx.Err() != nil:
		c.note("nanoagent: interrupted")
		return exitInterrupted
	}
	c.note("nanoagent: %v", err)
	return exitFailure
}

func (c *call) dispatch(ctx context.Context, args []string) (err error) {
	if c.args, err = c.parse(args); err != nil {
		return err
	}
	var name string
	if c.given["version"] {
		name = "version"
	} else if len(c.args) > 0 {
		name, c.args = c.args[0], c.args[1:]
	}
	cmd, ok := commands()[name]
	if !ok {
		return usageError(fmt.Sprintf(`%q is not a command; to ask something, write nanoagent -m "the whole question"`, name))
	}
	if len(c.args) > cmd.maxArgs {
		return usageError(fmt.Sprintf("unexpected argument %q", c.args[cmd.maxArgs]))
	}
	for given := range c.given {
		if !slices.Contains(strings.Fields("config c model verbose v "+cmd.flags), given) {
			return usageError(fmt.Sprintf("the flag --%s does not go with %q", given, strings.TrimSpace("nanoagent "+name)))
		}
	}
	return cmd.run(c, ctx)
}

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

func isTerminal[Stream any](stream Stream) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func (c *call) where() config.Options {
	return config.Options{Dir: c.Dir, File: c.config, Model: c.model, Getenv: c.Getenv}
}

func (c *call) load() (*config.Config, error) {
	cfg, err := config.Load(c.where())
	if err != nil {
		return nil, err
	}
	for _, warning := range cfg.Warnings {
		c.note("warning: %s", warning)
	}
	return cfg, nil
}

// logger shows what is at least as grave as level, or everything under --verbose.
func (c *call) logger(level slog.Level) *slog.Logger {
	if c.verbose {
		level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(c.Err, &slog.HandlerOptions{Level: level}))
}

// withAssistant runs use on the assistant that the settings describe.
func (c *call) withAssistant(ctx context.Context, level slog.Level, use func(*config.Config, *assistant.Assistant) error) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	a, err := assistant.New(ctx, cfg, assistant.Options{Logger: c.logger(level)})
	if err != nil {
		return err
	}
	defer a.Close()
	if err := c.consent(ctx, cfg, a.Storage()); err != nil {
		return err
	}
	return use(cfg, a)
}

// withStorage is withAssistant for the commands that need no model.
func (c *call) withStorage(ctx context.Context, use func(*config.Config, *assistant.Storage) error) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	storage, err := assistant.OpenStorage(ctx, cfg, c.logger(slog.LevelWarn))
	if err != nil {
		return err
	}
	defer storage.Close()
	return use(cfg, storage)
}

func (c *call) version(context.Context) error {
	c.say("nanoagent %s (%s, %s/%s)", buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
