package pch

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Source is a file with the compiler and flags that compile it.
type Source struct {
	Args []string
	Path string
}

// flagSet is what sources must have in common to share a precompiled file.
func (s Source) flagSet() string {
	var set strings.Builder
	for i := 0; i < len(s.Args); i++ {
		if _, used := includes.SearchDir(s.Args[i:]); used > 0 {
			i += used - 1
		} else {
			set.WriteString(s.Args[i] + "\x00")
		}
	}
	return set.String()
}

// Planner serves one build. It is safe for concurrent use.
type Planner struct {
	r       *runner.Runner
	headers *includes.Tracker
	costs   Costs

	mu      sync.Mutex
	batches []func() map[string]*family // by flag set
	lines   sync.Map                    // content digest to its lines
	checks  sync.Map                    // question to a func() string
	texts   sync.Map                    // path of a toolchain header to its bytes
}

// family is the announced sources of one flag set.
type family struct {
	members []Source
	paths   map[string]bool
	once    sync.Once
	tree    *node
}

// NewPlanner returns a planner for one build.
func NewPlanner(r *runner.Runner, headers *includes.Tracker, costs Costs) *Planner {
	return &Planner{r: r, headers: headers, costs: costs}
}

// Announce adds sources that are weighed together. The list is asked for when first needed.
func (p *Planner) Announce(list func() []Source) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.batches = append(p.batches, sync.OnceValue(func() map[string]*family {
		families := map[string]*family{}
		for _, s := range list() {
			set := s.flagSet()
			if families[set] == nil {
				families[set] = &family{paths: map[string]bool{}}
			}
			families[set].members = append(families[set].members, s)
			families[set].paths[s.Path] = true
		}
		return families
	}))
}

func (p *Planner) familyOf(s Source) *family {
	p.mu.Lock()
	batches := slices.Clone(p.batches)
	p.mu.Unlock()
	set := s.flagSet()
	for _, batch := range batches {
		if f := batch()[set]; f != nil && f.paths[s.Path] {
			return f
		}
	}
	return nil
}

// Choose returns the headers to precompile for a source, after the header that its
// compiler forces on it if it is wrapped, and whether that pays. The answer follows from
// the announced sources' text and flags alone. searched are the folders of the
// real job, which a wrapper or the environment may have added to.
func (p *Planner) Choose(s Source, wrapped bool, searched []string) (Prefix, bool) {
	prefix := p.prefixOf(s)
	if prefix.isDoubtful(p, s, searched) {
		return Prefix{}, false
	}
	f := p.familyOf(s)
	if f == nil {
		// Its peers are unknown, so it gets only what nearly every GPU source shares.
		length := 0
		if len(prefix.Headers) > 0 && prefix.Headers[0] == hipRuntime {
			length = 1
		}
		prefix.Headers = prefix.Headers[:length]
		return prefix, wrapped && p.costs.PaysBlind
	}
	f.once.Do(func() {
		f.tree = newTree(p.costs, wrapped)
		for _, member := range f.members {
			f.tree.add(p.prefixOf(member).Headers)
		}
		f.tree.decide(0)
	})
	length, pays := f.tree.longestBuilt(prefix.Headers)
	prefix.Headers = prefix.Headers[:length]
	return prefix, pays
}

// isDoubtful reports whether a folder that the walk did not know also has a header that it entered.
func (prefix Prefix) isDoubtful(p *Planner, s Source, searched []string) bool {
	known := includes.SearchDirs(s.Args)
	for _, dir := range searched {
		for _, name := range prefix.searched {
			if !slices.Contains(known, dir) && p.r.Files().Exists(p.r.Abs(includes.Join(dir, name))) {
				return true
			}
		}
	}
	return false
}

func (p *Planner) linesOf(path string) ([]includes.Line, bool) {
	abs := p.r.Abs(path)
	// Hashed first, so that an edit after this reading is noticed when the compile ends.
	digest, err := p.r.Files().Digest(abs)
	if err != nil {
		return nil, false
	}
	if lines, known := p.lines.Load(digest); known {
		return lines.([]includes.Line), true
	}
	source, err := p.r.Files().ReadFile(abs)
	if err != nil {
		return nil, false
	}
	lines := includes.Lines(source)
	for i, line := range lines {
		lines[i] = includes.Line{Directive: strings.Clone(line.Directive), Text: strings.Clone(line.Text)} // frees the source
	}
	p.lines.Store(digest, lines)
	return lines, true
}

// Objection says why a precompiled file, made with the folders in searched and
// without those in left, would not equal the source's own start; or "".
func (p *Planner) Objection(ctx context.Context, made runner.Result, prefix Prefix, searched, left []string) string {
	read := sync.OnceValues(func() (read []string, err error) {
		sets, err := p.r.Sets(ctx, made)
		for _, set := range sets {
			read = append(read, set.Read...)
		}
		return read, err
	})
	var identity strings.Builder
	for _, id := range made.Sets {
		identity.WriteString(id.Digest.String())
	}
	check := func(question string, ask func(read []string) string) string {
		answer, _ := p.checks.LoadOrStore(identity.String()+question, sync.OnceValue(func() string {
			paths, err := read()
			if err != nil {
				return err.Error()
			}
			return ask(paths)
		}))
		return answer.(func() string)()
	}
	objection := check("\x00"+strings.Join(left, "\x00"), func(read []string) string { return p.headers.Shadow(read, searched, left) })
	for i := 0; objection == "" && i < len(prefix.guards); i++ {
		objection = check(prefix.guards[i], func(read []string) string { return p.mentions(read, prefix.guards[i]) })
	}
	return objection
}

// mentions finds a header that a project's guard could steer, or be steered by.
func (p *Planner) mentions(headers []string, macro string) string {
	for _, path := range headers {
		text, known := p.texts.Load(path)
		if !known {
			data, _ := p.r.Files().ReadFile(p.r.Abs(path))
			text, _ = p.texts.LoadOrStore(path, data)
		}
		if hasWord(text.([]byte), macro) {
			return path + " mentions " + macro
		}
	}
	return ""
}

func hasWord(text []byte, word string) bool {
	inWord := func(at int) bool {
		return 0 <= at && at < len(text) && (text[at] == '_' || '0' <= text[at] && text[at] <= '9' || 'a' <= text[at]|0x20 && text[at]|0x20 <= 'z')
	}
	for from := 0; ; {
		at := bytes.Index(text[from:], []byte(word))
		if at < 0 {
			return false
		}
		if from += at + 1; !inWord(from-2) && !inWord(from-1+len(word)) {
			return true
		}
	}
}
