package assistant

import (
	"context"
	"errors"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

func (a *Assistant) useModels() error {
	models, err := a.cfg.Models()
	if err != nil {
		return err
	}
	chain := make([]nanoagent.LLMProvider, len(models))
	for i, m := range models {
		if chain[i], err = m.Provider(); err != nil {
			return err
		}
	}
	a.base.Provider, a.base.Settings, a.base.Limits.ContextTokens = chain[0], models[0].Settings, models[0].ContextTokens
	if len(chain) > 1 {
		a.base.Provider = &provider.Fallback{Providers: chain}
	}
	return nil
}

// nameSettings makes the loop's errors name keys of the config in place of Go fields.
func nameSettings(next nanoagent.TurnFunc) nanoagent.TurnFunc {
	return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
		res, err := next(ctx, msgs)
		if errors.Is(err, nanoagent.ErrTruncated) || errors.Is(err, nanoagent.ErrIterationLimit) {
			err = limitError{err}
		}
		return res, err
	}
}

type limitError struct{ error }

func (e limitError) Unwrap() error { return e.error }

func (e limitError) Error() string {
	return strings.NewReplacer("Settings.MaxTokens", "max_tokens", "Limits.Iterations", "agent.max_iterations").Replace(e.error.Error())
}
