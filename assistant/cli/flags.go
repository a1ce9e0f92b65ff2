package cli

import (
	"context"
	"errors"
	"flag"
	"io"
	"time"
)

const usage = `nanoagent is a personal assistant.

  nanoagent                    chat in the terminal
  nanoagent -m TEXT            answer once; "-m -" reads the text from standard input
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
			return errors.New("it needs a unit, as in 60s, 90m or 24h")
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
	return rest, nil
}
