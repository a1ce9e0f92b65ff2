package nanoagent

import "hash/maphash"

// progress notices a model that goes round in circles.
type progress struct {
	step    maphash.Hash // of the last reply's calls and results
	steps   map[uint64]bool
	repeats int // steps in a row that were not new
}

func (p *progress) noteResult(call *ToolCall, result *Message) {
	_, _ = p.step.WriteString(call.Name)
	_, _ = p.step.Write(call.Args)
	for i := range result.Parts {
		_, _ = p.step.WriteString(result.Parts[i].Text)
		_, _ = p.step.Write(result.Parts[i].Data)
	}
}

// noteStep counts a step as a repeat if any earlier one matches, which catches cycles too.
func (p *progress) noteStep() {
	sum := p.step.Sum64()
	if p.steps[sum] {
		p.repeats++
		return
	}
	if p.steps == nil {
		p.steps = map[uint64]bool{}
	}
	p.steps[sum], p.repeats = true, 0
}
