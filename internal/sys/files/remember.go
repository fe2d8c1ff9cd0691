package files

import (
	"encoding/json"
	"os"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/logic"
)

// The questions that a view can be asked. The letters are stored.
const (
	askContent     = "c"
	askKind        = "k"
	askNames       = "n"
	askLink        = "l"
	askStat        = "s"
	askTime        = "m"
	askVariable    = "v"
	askEnvironment = "e"
)

// unreliable is an answer that never counts as repeated.
const unreliable = "?"

type question struct{ ask, subject string }

type notes struct {
	mu      sync.Mutex
	answers map[question]string
}

func (v *View) note(ask, subject, answer string) {
	for ; v != nil; v = v.parent {
		v.notes.add(question{ask, subject}, answer)
	}
}

func (n *notes) add(q question, answer string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.answers == nil {
		n.answers = map[question]string{}
	}
	if earlier, asked := n.answers[q]; asked && earlier != answer {
		answer = unreliable
	}
	n.answers[q] = answer
}

func digestAnswer(digest cache.Digest, err error) string {
	if err != nil {
		return kindAbsent
	}
	return string(digest[:])
}

func listAnswer(names []string) string { return digestAnswer(cache.Sum(EncodeFields(names)), nil) }

func statAnswer(n *node) string {
	if n.stat.exists() && !n.stat.settledAt(n.seenAt) {
		return unreliable
	}
	return n.stat.encode()
}

// variableAnswer is a hash, since a value may be a secret.
func variableAnswer(name string) string {
	if value, set := os.LookupEnv(name); set {
		return listAnswer([]string{value})
	}
	return kindAbsent
}

func (v *View) answer(ask, subject string) string {
	switch ask {
	case askContent:
		return digestAnswer(v.node(subject).contentDigest(v.memo))
	case askKind:
		return v.node(subject).stat.kind()
	case askNames:
		dirAndExceptions := strings.Split(subject, "\x00")
		return listAnswer(Except(listNames(dirAndExceptions[0]), dirAndExceptions[1:]))
	case askLink:
		return "to " + v.node(subject).linkTarget()
	case askStat:
		return statAnswer(v.node(subject))
	case askTime:
		return v.node(subject).modified()
	case askVariable:
		return variableAnswer(subject)
	case askEnvironment:
		return environmentAnswer()
	}
	return unreliable
}

// Sub returns a view with notes of its own. This view hears its questions too.
func (v *View) Sub() *View { return &View{disk: v.disk, parent: v} }

// Apart is Sub, for questions that this view need not hear.
func (v *View) Apart() *View { return &View{disk: v.disk} }

// asked returns every question asked of this view with its answer, for unchanged.
func (v *View) asked() []string {
	v.notes.mu.Lock()
	defer v.notes.mu.Unlock()
	fields := make([]string, 0, 3*len(v.notes.answers))
	for q, answer := range v.notes.answers {
		fields = append(fields, q.ask, q.subject, answer)
	}
	return fields
}

// unchanged reports whether the questions of earlier notes have the same answers now.
func (v *View) unchanged(notes []string) bool {
	for ; len(notes) >= 3; notes = notes[3:] {
		if notes[2] == unreliable || v.answer(notes[0], notes[1]) != notes[2] {
			return false
		}
	}
	return len(notes) == 0
}

// Remember returns what compute returned for this key in an earlier process,
// if all that it asked of its view is unchanged; else it calls compute. Errors
// are not remembered. The value must survive JSON.
func Remember[T any](v *View, key []string, compute func(*View) (T, error)) (T, error) {
	if v.memo.dir == "" {
		return compute(v)
	}
	file := v.memo.fileFor(append([]string{"result", logic.Version()}, key...)...)
	if fields := ReadFields(file); len(fields) > 0 && v.unchanged(fields[1:]) {
		var value T
		if json.Unmarshal([]byte(fields[0]), &value) == nil {
			for notes := fields[1:]; len(notes) > 0; notes = notes[3:] {
				v.note(notes[0], notes[1], notes[2])
			}
			return value, nil
		}
	}
	inner := v.Sub()
	value, err := compute(inner)
	if err != nil {
		return value, err
	}
	if encoded, err := json.Marshal(value); err == nil {
		v.memo.write(file, append([]string{string(encoded)}, inner.asked()...))
	}
	return value, nil
}

// Derive returns what compute makes of a file's content, and keeps that for
// later processes. kind names the computation, and should hold logic.Version.
func (v *View) Derive(kind, path string, compute func(content []byte) []byte) ([]byte, error) {
	digest, err := v.Digest(path)
	if err != nil {
		return nil, err
	}
	if value, known := v.memo.recall(kind, path, string(digest[:])); known {
		return []byte(value), nil
	}
	content, err := v.ReadFile(path)
	if err != nil {
		return nil, err
	}
	digest, value := cache.Sum(content), compute(content) // the file may have changed since it was hashed
	v.memo.keep(kind, path, string(digest[:]), string(value))
	return value, nil
}
