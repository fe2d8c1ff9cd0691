package runner

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/sched"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
	"github.com/hipbuild/hipbuild/internal/sys/process/observe"
)

// Options configures one build. Root, Cache and Files are required.
type Options struct {
	Root     string // absolute, as are the other folders
	BuildDir string
	Checkout Checkout // see Share
	// StateDir holds the history, the no-op record and the actions' private
	// folders. Without it the last two lie in the cache.
	StateDir string
	// ScratchDir takes the private folders of a launcher that has a Remote. Its owner removes it.
	ScratchDir string
	// HistoryFile keeps the history of a build that has no StateDir.
	HistoryFile string
	Cache       *cache.Cache
	Files       *files.View
	// BeforeWrite, if set, hears of each Write and may refuse it.
	BeforeWrite func(path string, content cache.Digest) error

	Jobs      int
	SharedDir string // see sched.Options
	KeepGoing bool
	Explain   bool
	Audit     bool // see audit.go
	DryRun    bool
	Observer  Observer
	Log       hclog.Logger
	// HeadersIn has each compile that runs list what it read below that folder, relative to it.
	HeadersIn string
	Remote    process.Executor // may be an Admitter too

	// Signature is all that the build follows from, besides what it asks of
	// Files. With it, a build whose answers are all unchanged is skipped.
	Signature []string
}

// Summary is what a build did.
type Summary struct {
	Records  []*Record // in the order that they finished
	UpToDate bool
	Saved    time.Duration // by the hits, but for those of shared actions
}

// Runner runs the actions of one build. It is safe for concurrent use.
type Runner struct {
	options   Options
	view      *files.View
	marks     *strings.Replacer
	scratch   *scratch
	history   *history
	snapshots *snapshot.Pool
	fork      forkRunner
	disabled  []Trick

	local, remote, openGroups func() *sched.Scheduler
	// lookups bounds the goroutines inside system calls, each of which takes a thread.
	lookups chan struct{}

	// eager takes every hit's files out of the cache at once, so that nothing can lose them.
	eager bool
	// skipped is what the no-op record would have done, in an audit.
	skipped *noOp
	// mustRunAgain is set when the next build must not be skipped.
	mustRunAgain atomic.Bool
	halted       atomic.Pointer[Label]

	calls    once[cache.Key, *call]
	tools    once[string, tool]
	sets     once[SetID, Set]
	states   once[stateKey, cache.Blob]
	stored   once[setKey, SetID]
	setPaths once[SetID, map[string]observe.Use]
	searches once[stateKey, *files.Searches]

	// By cache.Blob: content in memory, its file on disk, and a lock on its private copy.
	inline, imported, fetching sync.Map

	mu          sync.Mutex
	records     []*Record
	differences []difference
	deliveries  []delivery
	schedulers  []*sched.Scheduler
	warned      map[string]bool
}

// ErrSkipped is the error of work that was not started because other work failed.
var ErrSkipped = errors.New("skipped after an earlier failure")

// Do calls build with a runner. If the cache loses a file that a hit promised,
// build is called a second time.
func Do(ctx context.Context, o Options, build func(context.Context, *Runner) error) (Summary, error) {
	if o.Log == nil {
		o.Log = hclog.NewNullLogger()
	}
	if o.Observer == nil {
		o.Observer = silent{}
	}
	skipped := findNoOp(o)
	if skipped != nil && !o.Audit && skipped.repeat(ctx, o) {
		return Summary{UpToDate: true, Saved: skipped.Took}, nil
	}
	snapshots, err := snapshot.Open()
	if err != nil {
		return Summary{}, err
	}
	disabled, err := disabledTricks(o.Files)
	if err != nil {
		return Summary{}, err
	}
	past := newHistory(o.StateDir, o.HistoryFile)
	r := newRunner(o, past, snapshots, disabled)
	if o.Audit {
		r.skipped = skipped
	}
	err = r.attempt(ctx, build)
	if errors.Is(err, cache.ErrMissing) && ctx.Err() == nil {
		o.Log.Info("the cache lost a file; making it again", "error", err)
		first := r.records
		r = newRunner(o, past, snapshots, disabled)
		r.eager = true
		err = r.attempt(ctx, build)
		r.records = mergeAttempts(first, r.records)
	}
	if !o.DryRun {
		past.save(r.records)
	}
	return Summary{Records: r.records, Saved: savedBy(r.records)}, err
}

// mergeAttempts keeps work that the first attempt did from passing for hits of the second.
func mergeAttempts(first, second []*Record) []*Record {
	ran := map[Label]*Record{}
	for _, record := range first {
		if record.Status == Ran {
			ran[record.Label] = record
		}
	}
	for _, record := range second {
		if earlier := ran[record.Label]; earlier != nil && record.Status == Cached {
			deps := record.Deps
			*record = *earlier
			record.Deps = deps
		}
	}
	return second
}

func newRunner(o Options, past *history, snapshots *snapshot.Pool, disabled []Trick) *Runner {
	r := &Runner{
		options:   o,
		view:      o.Files.Apart(),
		marks:     strings.NewReplacer(append(o.Checkout.markPairs(), Root, o.Root, Build, o.BuildDir)...),
		scratch:   newScratch(o),
		history:   past,
		snapshots: snapshots,
		fork:      snapshots.Run,
		disabled:  disabled,
		lookups:   make(chan struct{}, 32),
		warned:    map[string]bool{},
	}
	r.local = r.lazyScheduler(func() sched.Options { return sched.Options{Jobs: o.Jobs, SharedDir: o.SharedDir} })
	r.remote = r.lazyScheduler(func() sched.Options { return counter(o.Remote.Slots()) })
	// Enough sources are open to keep every slot fed; the rest hold no memory yet.
	r.openGroups = r.lazyScheduler(func() sched.Options {
		if o.Remote != nil {
			return counter(4096) // asking for its slots would wait for an allocation
		}
		return counter(max(64, 4*o.Jobs, 4*sched.Cores()))
	})
	return r
}

func counter(slots int) sched.Options {
	return sched.Options{Jobs: slots, Memory: 1 << 62, NoJobserver: true}
}

func (r *Runner) lazyScheduler(options func() sched.Options) func() *sched.Scheduler {
	return sync.OnceValue(func() *sched.Scheduler {
		s := sched.New(options())
		r.mu.Lock()
		defer r.mu.Unlock()
		r.schedulers = append(r.schedulers, s)
		return s
	})
}

func (r *Runner) attempt(ctx context.Context, build func(context.Context, *Runner) error) error {
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, s := range r.schedulers {
			s.Close()
		}
		r.scratch.remove()
	}()
	if err := build(ctx, r); err != nil {
		return errors.Join(distinctCauses([]error{err, ctx.Err()})...)
	}
	return errors.Join(r.conclude(ctx), r.auditError())
}

// Parallel calls work for 0 to n-1 at once and waits for all. After a failure,
// commands that are running finish, so that their results are kept, and no
// others start unless Options.KeepGoing is set.
func (r *Runner) Parallel(ctx context.Context, n int, work func(ctx context.Context, i int) error) error {
	errs := make([]error, n)
	var group errgroup.Group
	for i := range n {
		group.Go(func() error {
			if errs[i] = work(ctx, i); errs[i] != nil && !hasFallback(ctx, errs[i]) {
				r.halt(Label{})
			}
			return errs[i]
		})
	}
	if group.Wait() == nil {
		return nil
	}
	causes := distinctCauses(errs)
	if len(causes) == 1 {
		return causes[0]
	}
	return errors.Join(causes...)
}

// distinctCauses flattens errors, and drops repeats and mere consequences.
func distinctCauses(errs []error) []error {
	var causes []error
	var skipped error
	seen := map[string]bool{}
	for _, err := range appendFlat(nil, errs) {
		switch {
		case errors.Is(err, ErrSkipped):
			skipped = err
		case !seen[err.Error()]:
			seen[err.Error()] = true
			causes = append(causes, err)
		}
	}
	if causes == nil && skipped != nil {
		return []error{skipped}
	}
	return causes
}

func appendFlat(flat, errs []error) []error {
	for _, err := range errs {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			flat = appendFlat(flat, joined.Unwrap())
		} else if err != nil {
			flat = append(flat, err)
		}
	}
	return flat
}

func (r *Runner) halt(failed Label) {
	if !r.options.KeepGoing {
		r.halted.CompareAndSwap(nil, &failed)
	}
}

// mayStart lets the other passes over a source that failed go on, so that the
// error can name every arch that has it.
func (r *Runner) mayStart(l Label) bool {
	failed := r.halted.Load()
	return failed == nil ||
		readsSource(l.Kind) && readsSource(failed.Kind) && l.With("", "", "") == failed.With("", "", "")
}

func readsSource(kind Kind) bool { return kind == FrontEnd || kind == Compile || kind == Preprocess }

// Abs turns a relative or marked path into an absolute one.
func (r *Runner) Abs(path string) string {
	switch {
	case filepath.IsAbs(path):
		return path
	case strings.HasPrefix(path, Root), strings.HasPrefix(path, Build), strings.HasPrefix(path, checkoutMarks[0]), strings.HasPrefix(path, checkoutMarks[1]):
		return r.marks.Replace(path)
	}
	return r.options.Root + "/" + path // not cleaned, since "link/.." is not "."
}

// Portable undoes Abs as far as it can, for a path that a tool reported.
func (r *Runner) Portable(path string) string {
	if rest, inside := strings.CutPrefix(path, r.options.BuildDir+"/"); inside && r.options.BuildDir != "" {
		return Build + "/" + rest
	}
	return strings.TrimPrefix(path, r.options.Root+"/")
}

// Expand replaces the Root and Build marks.
func (r *Runner) Expand(args []string) []string { return replaceAll(r.marks, args) }

func replaceAll(replacer *strings.Replacer, args []string) []string {
	out := make([]string, len(args))
	for i, arg := range args {
		out[i] = replacer.Replace(arg)
	}
	return out
}

// Root is the project's folder.
func (r *Runner) Root() string { return r.options.Root }

// Files is the view through which all that the build depends on must be read.
func (r *Runner) Files() *files.View { return r.view }

// DryRun reports whether actions are only being listed.
func (r *Runner) DryRun() bool { return r.options.DryRun }

// Log is the log behind HIPBUILD_LOG.
func (r *Runner) Log() hclog.Logger { return r.options.Log }

// Warn tells the user of something, once a build.
func (r *Runner) Warn(message string) {
	r.mu.Lock()
	again := r.warned[message]
	r.warned[message] = true
	r.mu.Unlock()
	if !again {
		r.options.Observer.Warn(message)
	}
}

func (r *Runner) finish(ctx context.Context, record *Record) {
	r.mu.Lock()
	r.records = append(r.records, record)
	r.mu.Unlock()
	groupOf(ctx).addRecord(record)
	r.options.Observer.Finished(record)
}

type silent struct{}

func (silent) Queued(*Record)   {}
func (silent) Started(*Record)  {}
func (silent) Finished(*Record) {}
func (silent) Warn(string)      {}

// once computes a value per key one time, while others who want it wait.
type once[K comparable, V any] struct{ getters sync.Map }

func (o *once[K, V]) get(key K, compute func() (V, error)) (V, error) {
	getter, ok := o.getters.Load(key)
	if !ok {
		getter, _ = o.getters.LoadOrStore(key, sync.OnceValues(compute))
	}
	return getter.(func() (V, error))()
}
