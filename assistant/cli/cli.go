// Package cli is the nanoagent command, as a function.
package cli

import (
	"context"
	"errors"
	"flag"
	"io"
	"log/slog"
	"runtime"
	"runtime/debug"

	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/config"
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
	arg   string // the one after the command's name
	level slog.LevelVar
}

// A usageError is a mistake on the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

// Run runs the command with the arguments that follow its name, and returns its
// exit code: 0, 1 for a failure, 2 for a mistake in args, or 130 if ctx ended a turn.
func Run(ctx context.Context, args []string, env Env) int {
	c := &call{Env: env}
	c.level.Set(slog.LevelWarn)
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

// logger shows warnings, or everything under --verbose.
func (c *call) logger() *slog.Logger {
	if c.verbose {
		return slog.New(slog.NewTextHandler(c.Err, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	return slog.New(slog.NewTextHandler(c.Err, &slog.HandlerOptions{Level: &c.level}))
}

// hush silences the log from here on, except under --verbose.
func (c *call) hush() { c.level.Set(slog.LevelError + 1) }

// withAssistant runs use on the assistant that the settings describe.
func (c *call) withAssistant(ctx context.Context, use func(*config.Config, *assistant.Assistant) error) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	a, err := assistant.New(ctx, cfg, assistant.Options{Logger: c.logger()})
	if err != nil {
		return err
	}
	defer a.Close()
	if err := c.consent(ctx, cfg, a.Storage()); err != nil {
		return err
	}
	return use(cfg, a)
}

// A storageFunc is a command that needs what is stored, and no model.
type storageFunc func(*call, context.Context, *config.Config, *assistant.Storage) error

func stored(run storageFunc) func(*call, context.Context) error {
	return func(c *call, ctx context.Context) error {
		cfg, err := c.load()
		if err != nil {
			return err
		}
		storage, err := assistant.OpenStorage(ctx, cfg, c.logger())
		if err != nil {
			return err
		}
		defer storage.Close()
		return run(c, ctx, cfg, storage)
	}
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
