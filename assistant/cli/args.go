package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

const usage = `nanoagent is a personal assistant.

  nanoagent                    chat in the terminal
  nanoagent -m TEXT            answer once, about what is piped in too; add "-" to wait
                               for a slow pipe; "-m -" reads TEXT from standard input
  nanoagent init               write a config and prompt files to edit
  nanoagent import DIR         bring in a nanobot home  [--owner telegram:YOUR_ID]
  nanoagent doctor             show the settings, and try the model
  nanoagent gateway            serve the chat platforms, cron jobs and heartbeat
  nanoagent serve              serve the HTTP API  [--listen HOST:PORT]
  nanoagent mcp                serve the tools to an MCP client, over stdio
  nanoagent login wechat       sign in by QR code
  nanoagent sessions           list every owner's conversations
  nanoagent sessions show|delete ID  [--owner OWNER]
  nanoagent cron               list the scheduled jobs
  nanoagent cron add TEXT      --at TIME | --every 90m | --cron "0 9 * * 1-5"
                               [--tz ZONE] [--name NAME] [--to SESSION]
  nanoagent cron remove|enable|disable ID
  nanoagent providers          list the vendors, and which have a key
  nanoagent models [PROVIDER]  list the models that a provider serves
  nanoagent version

Flags, before or after the command:
  -c, --config FILE   read FILE, and trust it, in place of this folder's config.json
      --model NAME    use this model, such as deepseek/deepseek-chat
  -v, --verbose       show the log

Settings are in ~/.nanoagent/config.json, or under $NANOAGENT_HOME.
A vendor's key in the environment, such as OPENAI_API_KEY, is enough to start.`

func (c *call) help(context.Context) error {
	c.say("%s", usage)
	return nil
}

type flags struct {
	given map[string]bool

	config, model, message, listen string
	verbose                        bool
	waitForInput                   bool // a lone "-" stands beside -m
	owners                         []string

	at, expr, tz, name, to string
	every                  time.Duration
}

// parse takes the flags from wherever they stand, and returns the other arguments.
func (f *flags) parse(args []string) (rest []string, err error) {
	set := flag.NewFlagSet("nanoagent", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	for name, value := range map[string]*string{
		"config": &f.config, "c": &f.config, "message": &f.message, "m": &f.message, "model": &f.model,
		"listen": &f.listen, "at": &f.at, "cron": &f.expr, "tz": &f.tz, "name": &f.name, "to": &f.to,
	} {
		set.StringVar(value, name, "", "")
	}
	set.BoolVar(&f.verbose, "verbose", false, "")
	set.BoolVar(&f.verbose, "v", false, "")
	set.Bool("version", false, "")
	set.Func("every", "", func(s string) (err error) {
		if f.every, err = time.ParseDuration(s); err != nil {
			return errors.New("it needs a unit of s, m or h, as in 90m or 24h")
		}
		return nil
	})
	set.Func("owner", "", func(owner string) error {
		f.owners = append(f.owners, owner)
		return nil
	})
	for len(args) > 0 {
		if err := set.Parse(args); errors.Is(err, flag.ErrHelp) {
			return nil, err
		} else if err != nil {
			return nil, usageError(err.Error())
		}
		if args = set.Args(); len(args) > 0 {
			rest, args = append(rest, args[0]), args[1:]
		}
	}
	f.given = map[string]bool{}
	set.Visit(func(given *flag.Flag) { f.given[given.Name] = true })
	if f.message != "" && slices.Equal(rest, []string{"-"}) {
		f.waitForInput, rest = true, nil
	}
	return rest, nil
}

// A command is a line of the usage.
type command struct {
	run      func(*call, context.Context) error
	flags    string // beside those that all commands take
	arg      string // what its one argument is, if it takes one
	optional bool
}

func commands() map[string]command {
	const session, job = "a session's id", "a job's id"
	return map[string]command{
		"":                {run: (*call).chat, flags: "m message"},
		"init":            {run: (*call).initHome},
		"import":          {run: (*call).importHome, flags: "owner", arg: "nanobot's home, such as ~/.nanobot"},
		"doctor":          {run: (*call).doctor},
		"gateway":         {run: (*call).gateway},
		"serve":           {run: (*call).serve, flags: "listen"},
		"mcp":             {run: (*call).mcp},
		"login":           {run: (*call).login, arg: "a platform: wechat"},
		"sessions":        {run: stored((*call).listSessions), flags: "owner"},
		"sessions list":   {run: stored((*call).listSessions), flags: "owner"},
		"sessions show":   {run: stored((*call).showSession), flags: "owner", arg: session},
		"sessions delete": {run: stored((*call).deleteSession), flags: "owner", arg: session},
		"cron":            {run: stored((*call).listJobs)},
		"cron list":       {run: stored((*call).listJobs)},
		"cron add":        {run: stored((*call).addJob), flags: "at every cron tz name to owner", arg: "the job's text"},
		"cron remove":     {run: stored((*call).removeJob), arg: job},
		"cron enable":     {run: stored(switchJob(true)), arg: job},
		"cron disable":    {run: stored(switchJob(false)), arg: job},
		"providers":       {run: (*call).providers},
		"models":          {run: (*call).models, arg: "a provider", optional: true},
		"version":         {run: (*call).version},
		"help":            {run: (*call).help, arg: "a command", optional: true},
	}
}

func (c *call) dispatch(ctx context.Context, args []string) (err error) {
	if args, err = c.parse(args); err != nil {
		return err
	}
	if c.given["version"] {
		return c.version(ctx)
	}
	name := strings.Join(args[:min(len(args), 2)], " ")
	cmd, ok := commands()[name]
	if !ok {
		name = args[0]
		cmd, ok = commands()[name]
	}
	if !ok {
		return usageError(fmt.Sprintf(`%q is not a command; to ask something, write nanoagent -m "the whole question"`, name))
	}
	args = args[min(len(strings.Fields(name)), len(args)):]
	if cmd.arg != "" && len(args) > 0 {
		c.arg, args = args[0], args[1:]
	} else if cmd.arg != "" && !cmd.optional {
		return usageError(name + " needs " + cmd.arg)
	}
	if len(args) > 0 {
		return usageError(fmt.Sprintf("unexpected argument %q", args[0]))
	}
	for given := range c.given {
		if !slices.Contains(strings.Fields("config c model verbose v "+cmd.flags), given) {
			return usageError(fmt.Sprintf("the flag --%s does not go with %q", given, strings.TrimSpace("nanoagent "+name)))
		}
	}
	return cmd.run(c, ctx)
}
