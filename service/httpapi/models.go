package httpapi

import "net/http"

type model struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

func (h *Handler) model() model { return model{h.opts.Model, "model", h.created.Unix(), "nanoagent"} }

func (h *Handler) listModels(w *reply, _ request) error {
	return w.json(http.StatusOK, struct {
		Object string  `json:"object"`
		Data   []model `json:"data"`
	}{"list", []model{h.model()}})
}

func (h *Handler) readModel(w *reply, r request) error {
	if r.PathValue("model") != h.opts.Model {
		return notFound("model")
	}
	return w.json(http.StatusOK, h.model())
}
