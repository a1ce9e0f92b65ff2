package assistant

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/tools/files"
	"github.com/nanoagent/nanoagent/tools/shell"
)

// Tools returns the default tools that need no chat and no model: read_file,
// write_file, edit_file, list_dir, exec, web_search and web_fetch, less those that
// cfg turns off. It makes the owner's workspace if need be.
//
// What cfg loosens, it loosens for Owner "" alone.
func Tools(cfg *config.Config, owner string) ([]nanoagent.Tool, error) {
	if err := cfg.Need("tools.exec", "tools.ssrf_whitelist"); err != nil {
		return nil, err
	}
	workspace := Workspace(cfg, owner)
	if err := os.MkdirAll(workspace, 0o700); err != nil {
		return nil, err
	}
	rules := files.Options{
		Workspace: workspace, Readable: []string{cfg.SkillsDir()}, Deny: private(cfg, owner),
		Unrestricted: owner == "" && !cfg.Tools.RestrictToWorkspace,
	}
	local, errFiles := fileTools(cfg, rules)
	exec, errExec := execTool(cfg, owner, rules)
	remote, errWeb := webTools(cfg, owner)
	return slices.Concat(local, exec, remote), errors.Join(errFiles, errExec, errWeb)
}

// private lists what no tool of the owner's may reach.
func private(cfg *config.Config, owner string) []string {
	deny := append([]string{cfg.Home}, cfg.Files...)
	for _, file := range cfg.Files {
		if target, err := filepath.EvalSymlinks(file); err == nil && target != file {
			deny = append(deny, target)
		}
	}
	if owner != "" {
		deny = append(deny, cfg.Agent.Workspace)
	}
	return deny
}

func fileTools(cfg *config.Config, rules files.Options) ([]nanoagent.Tool, error) {
	if !cfg.Tools.File.Enable {
		return nil, nil
	}
	tools, err := files.New(rules)
	return slices.DeleteFunc(tools, func(t nanoagent.Tool) bool {
		return !slices.Contains([]string{"read_file", "write_file", "edit_file", "list_dir"}, t.Spec().Name)
	}), err
}

func execTool(cfg *config.Config, owner string, rules files.Options) ([]nanoagent.Tool, error) {
	exec := cfg.Tools.Exec
	// With no sandbox, other people could approve their own way into the config.
	if !exec.Enable || owner != "" && shell.Check() != nil {
		return nil, nil
	}
	opts := shell.Options{
		Workspace: rules.Workspace, Readable: rules.Readable, Deny: rules.Deny, Unrestricted: rules.Unrestricted,
		Timeout: cmp.Or(time.Duration(exec.Seconds)*time.Second, 24*time.Hour), PathAppend: filepath.SplitList(exec.PathAppend),
		NoUserSettings: owner != "", Warn: tellChat,
	}
	if owner == "" {
		opts.Ports, opts.AnyPort = exec.Ports, exec.AnyPort
	}
	if exec.NeedsApproval {
		opts.Approval = shell.ApproveAlways
	} else if exec.Unconfined {
		opts.Approval = shell.ApproveNever
	}
	for _, name := range envKeys(cfg, owner) {
		if value := cfg.Getenv(name); value != "" {
			opts.Env = append(opts.Env, name+"="+value)
		}
	}
	tool, err := shell.New(opts)
	return []nanoagent.Tool{tool}, err
}

// tellChat sends a warning straight to the turn's chat, where the model cannot hold it back.
func tellChat(ctx context.Context, warning string) {
	args, _ := json.Marshal(gateway.MessageArgs{Content: "Warning: " + warning})
	_, _ = gateway.MessageTool().Call(ctx, args) // outside a chat, the client sees it in the tool's result
}

func envKeys(cfg *config.Config, owner string) []string {
	if owner != "" {
		return nil
	}
	return cfg.Tools.Exec.EnvKeys
}
