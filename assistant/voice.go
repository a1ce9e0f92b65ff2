package assistant

import (
	"bytes"
	"context"
	"errors"

	"github.com/nanoagent/nanoagent/provider"
)

// transcribe uses the provider that the settings name, or else the first vendor that can and has a key.
func (a *Assistant) transcribe(ctx context.Context, name string, audio []byte) (string, error) {
	settings := a.cfg.Transcription
	if err := a.cfg.Need("transcription"); err != nil {
		return "", err
	}
	if !settings.Enabled {
		return "", errors.New("transcription.enabled is false")
	}
	candidates := []string{settings.Provider}
	if settings.Provider == "" {
		candidates = nil
		for _, spec := range provider.Specs() {
			if spec.TranscriptionModel != "" {
				candidates = append(candidates, spec.Name)
			}
		}
	}
	for _, candidate := range candidates {
		e, err := a.cfg.Endpoint(candidate, settings.Model)
		if settings.Provider == "" && (err != nil || !e.Info.HasKey || e.Folder) {
			continue
		} else if err != nil {
			return "", err
		}
		if settings.Model == "" { // not the entry's model for chat
			e.Name = e.Info.Vendor
		}
		e.Options.Body = nil
		return provider.Transcribe(ctx, e.Name, e.Options, name, bytes.NewReader(audio))
	}
	return "", errors.New("no vendor that transcribes has a key: set GROQ_API_KEY, OPENAI_API_KEY or transcription.provider")
}
