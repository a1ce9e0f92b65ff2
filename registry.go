package nanoagent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"github.com/nanoagent/nanoagent/internal/schema"
)

// validName reports whether all vendors accept name for a tool.
func validName(name string) bool {
	for i, c := range name {
		letter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_'
		if !letter && (i == 0 || c != '-' && (c < '0' || c > '9')) {
			return false
		}
	}
	return name != "" && len(name) <= 64
}

// A Registry is a set of tools. It is safe for concurrent use, and a change
// reaches running agents at their next model call. The zero value is empty,
// and so is a nil Registry.
type Registry struct {
	mu      sync.Mutex
	byName  map[string]*entry
	specs   []ToolSpec  // sorted and never edited; nil after a change
	preview previewFunc // of the first tool in specs that has one
}

type entry struct {
	tool   Tool
	spec   ToolSpec
	schema *schema.Compiled

	catalog *Registry
	preview previewFunc
}

// NewRegistry returns a registry of tools. It panics where [Registry.Register]
// would fail, since that is a programming error.
func NewRegistry(tools ...Tool) *Registry {
	r := new(Registry)
	if err := r.Register(tools...); err != nil {
		panic(fmt.Errorf("nanoagent: %w", err))
	}
	return r
}

// Register adds all of tools, or none if a name is taken or a name or schema cannot work.
func (r *Registry) Register(tools ...Tool) error { return r.Replace(nil, tools...) }

// Replace removes the named tools and adds others in one step, or changes nothing.
func (r *Registry) Replace(names []string, tools ...Tool) error {
	added := make(map[string]*entry, len(tools))
	for _, tool := range tools {
		e, err := newEntry(tool)
		if err != nil {
			return err
		}
		if added[e.spec.Name] != nil {
			return fmt.Errorf("tool %q is a duplicate", e.spec.Name)
		}
		added[e.spec.Name] = e
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range added {
		if r.byName[name] != nil && !slices.Contains(names, name) {
			return fmt.Errorf("tool %q is a duplicate: the name is already registered", name)
		}
	}
	if r.byName == nil {
		r.byName = map[string]*entry{}
	}
	for _, name := range names {
		delete(r.byName, name)
	}
	maps.Copy(r.byName, added)
	r.specs = nil
	return nil
}

func newEntry(tool Tool) (*entry, error) {
	if v := reflect.ValueOf(tool); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("a tool is nil")
	}
	e := &entry{tool: tool, spec: tool.Spec()}
	if !validName(e.spec.Name) {
		return nil, fmt.Errorf("tool %q: a name is 1 to 64 of A-Z, a-z, 0-9, _ and -, led by a letter or _", e.spec.Name)
	}
	// A wrapper that embeds a FuncTool may give a schema of its own.
	if f, ok := tool.(interface {
		compiled() (*schema.Compiled, error)
	}); ok {
		s, err := f.compiled()
		if err != nil {
			return nil, fmt.Errorf("tool %q: %w", e.spec.Name, err)
		}
		e.schema = s
	}
	if e.schema == nil || !slices.Equal(e.schema.Source, e.spec.Schema) {
		s, err := schema.Compile(e.spec.Schema)
		if err != nil {
			return nil, fmt.Errorf("tool %q: %w", e.spec.Name, err)
		}
		e.schema = s
	}
	e.spec.Schema, e.spec.NeedsApproval, e.spec.Check, e.spec.Describe = e.schema.Portable, nil, nil, nil
	e.catalog, e.preview, e.spec.Catalog, e.spec.Preview = e.spec.Catalog, e.spec.Preview, nil, nil
	return e, nil
}

// Specs returns the tools as a model sees them, sorted by name.
func (r *Registry) Specs() []ToolSpec { return slices.Clone(r.sharedSpecs()) }

func (r *Registry) sharedSpecs() []ToolSpec {
	specs, _ := r.offer()
	return specs
}

// offer returns the tools as a model sees them, and how it is shown long results if one of them reads those.
func (r *Registry) offer() ([]ToolSpec, previewFunc) {
	if r == nil {
		return nil, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.specs == nil {
		for _, e := range r.byName {
			r.specs = append(r.specs, e.spec)
		}
		slices.SortFunc(r.specs, func(a, b ToolSpec) int { return cmp.Compare(a.Name, b.Name) })
		r.preview = nil
		for i := 0; i < len(r.specs) && r.preview == nil; i++ {
			r.preview = r.byName[r.specs[i].Name].preview
		}
	}
	return slices.Clip(r.specs), r.preview
}

// Subset returns a new registry of the named tools.
func (r *Registry) Subset(names ...string) (*Registry, error) {
	sub := &Registry{byName: make(map[string]*entry, len(names))}
	for _, name := range names {
		if sub.byName[name] = r.find(name); sub.byName[name] == nil {
			return nil, unknownTool(name, r.sharedSpecs())
		}
	}
	return sub, nil
}

// Clone returns a new registry of the same tools, for a tenant to add to.
func (r *Registry) Clone() *Registry {
	if r == nil {
		return new(Registry)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return &Registry{byName: maps.Clone(r.byName), specs: r.specs, preview: r.preview}
}

// Call runs a tool outside a loop, with the loop's repair, validation, default
// time-out and recovery from panics. It refuses a call that needs approval with
// [ErrNeedsApproval]. If a running tool makes the call with its own context,
// the call goes through the tool middleware of that run.
func (r *Registry) Call(ctx context.Context, name string, args json.RawMessage) (Output, error) {
	if r.find(name) == nil {
		return Output{}, unknownTool(name, r.sharedSpecs())
	}
	call := ToolCall{Name: name, Args: args}
	normalizeArgs(&call)
	inv, run := r.prepare(call), callTool
	if outer, ok := ctx.Value(invocationKey{}).(*invocation); ok { // a tool that calls others stays inside its run's limits
		inv.origin = origin{run: outer.run, speaker: outer.speaker, outer: outer, fromTool: true, emit: outer.emit}
		inv.call.ID = outer.call.ID + "." + strconv.Itoa(outer.count(""))
		// A call that middleware itself makes must not come back to it without end.
		if ctx.Value(insideToolKey{}) == outer {
			run = outer.speaker.call
		}
	}
	if inv.check(ctx); inv.err != nil {
		return Output{}, inv.err
	}
	if inv.needsApproval {
		return Output{}, fmt.Errorf("%s: %w", name, ErrNeedsApproval)
	}
	inv.invoke(ctx, run, defaultToolTimeout)
	return inv.out, inv.err
}

// find returns the named tool, or nil.
func (r *Registry) find(name string) *entry {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byName[name]
}
