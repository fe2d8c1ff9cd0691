package slurm

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/sched"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// WorkCommand is the hidden subcommand under which this program must call Work.
const WorkCommand = "slurm-worker"

// Work runs on a node, under srun, and carries out orders until in ends. It
// listens nowhere else, so only whoever started the step can give it work.
func Work(ctx context.Context, in io.Reader, out io.Writer) error {
	if self, err := os.Executable(); err == nil && strings.HasPrefix(self, broadcastPrefix) {
		_ = os.Remove(self) // Slurm leaves it behind
	}
	cpus, err := strconv.Atoi(os.Getenv("SLURM_CPUS_ON_NODE"))
	if err != nil {
		return fmt.Errorf("%s runs only as a step of a Slurm job", WorkCommand)
	}
	w := &worker{node: os.Getenv("SLURMD_NODENAME"), cpus: cpus, run: process.RunAll}
	if pool, err := snapshot.Private(sched.UsableMemory() / 4); err == nil {
		defer pool.Remove()
		w.snapshots = pool
	}
	w.serve(ctx, in, out)
	return nil
}

type worker struct {
	node string
	cpus int
	run  func(context.Context, []process.Command) (process.Outcome, int, error)

	snapshots *snapshot.Pool   // nil if there is no folder for them
	room      *sched.Scheduler // keeps the orders within the node's memory too
	view      *files.View      // replaced by the greeting, which no other order overlaps
}

func (w *worker) serve(ctx context.Context, in io.Reader, out io.Writer) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w.room, w.view = sched.New(sched.Options{Jobs: w.cpus}), files.Open("")
	defer w.room.Close()
	stream := newLines(in, out)
	link := newAnswerer(stream, func(ctx context.Context, o order, reply func(completion)) {
		done, err := w.carryOut(ctx, o)
		if err != nil {
			done = completion{Unfit: err.Error()}
		}
		reply(done)
	})
	go link.beat(ctx)
	link.serve(ctx, stream)
	w.view.Close()
}

func (w *worker) carryOut(ctx context.Context, o order) (completion, error) {
	if o.Greeting != nil {
		return w.greet(*o.Greeting), nil
	}
	if path := w.firstDifference(o.Job); path != "" || len(o.Job.Commands) == 0 {
		return completion{Differs: path}, nil
	}
	_, release, err := w.room.Acquire(ctx, sched.Request{Priority: o.Job.Priority, Memory: o.Job.Memory})
	if err != nil {
		return completion{}, err
	}
	defer release()
	if o.Carried {
		return w.runCarried(ctx, o)
	}
	if err := o.Inputs.await(ctx, o.Job.Work); err != nil {
		return completion{}, fmt.Errorf("it does not see what is written to the build folder (%w)", err)
	}
	var done completion
	if o.Job.Task != "" {
		done = w.runForked(ctx, o.Job)
	} else {
		done, err = w.runCommands(ctx, o.Job.Commands)
	}
	if err == nil {
		done.Outputs, err = list(o.Job.Work)
	}
	return done, err
}

// greet keeps a memo per node, since a compiler and its libraries take longer
// to hash than many a compile takes to run.
func (w *worker) greet(g greeting) completion {
	_, unseen := os.Stat(g.Witness)
	if unseen == nil {
		w.view = files.Open(filepath.Join(g.MemoDir, w.node))
	}
	return completion{CPUs: w.cpus, Shares: unseen == nil}
}

func (w *worker) firstDifference(job process.Job) string {
	for _, path := range slices.Sorted(maps.Keys(job.Verify)) {
		if !isAs(w.view, path, job.Verify[path]) {
			return path
		}
	}
	return ""
}

// isAs looks at a file afresh. A folder counts as no file, as it does in a search.
func isAs(view *files.View, path string, want cache.Digest) bool {
	if want == process.AnyContent || want == (cache.Digest{}) {
		info, err := os.Stat(path)
		return (err == nil && !info.IsDir()) == (want == process.AnyContent)
	}
	view.Refresh(path)
	digest, _ := view.Digest(path)
	return digest == want
}

// runForked reports any trouble as a failure of the command, so that the plain one comes next.
func (w *worker) runForked(ctx context.Context, job process.Job) completion {
	var task snapshot.Task
	encoded, err := os.ReadFile(job.Task)
	if err == nil && w.snapshots != nil && gob.NewDecoder(bytes.NewReader(encoded)).Decode(&task) == nil {
		if outcome, words, err := w.snapshots.Run(ctx, task, job.Work); err == nil {
			return completion{Outcome: outcome, Streams: []streams{{Stderr: words}}}
		}
	}
	return completion{Outcome: process.Outcome{ExitCode: 1}}
}

// runCarried runs an order in a folder of the node's own.
func (w *worker) runCarried(ctx context.Context, o order) (completion, error) {
	work, err := os.MkdirTemp("", "hipbuild-work-")
	if err != nil {
		return completion{}, err
	}
	defer os.RemoveAll(work)
	if err := unpack(work, o.Files); err != nil {
		return completion{}, err
	}
	move := strings.NewReplacer(o.Job.Work, work).Replace
	for i, c := range o.Job.Commands {
		for _, words := range [][]string{c.Args, c.Env} {
			for j := range words {
				words[j] = move(words[j])
			}
		}
		o.Job.Commands[i].Dir = move(c.Dir)
	}
	done, err := w.runCommands(ctx, o.Job.Commands)
	if err != nil {
		return done, err
	}
	moveBack := func(said []byte) []byte { return bytes.ReplaceAll(said, []byte(work), []byte(o.Job.Work)) }
	for i, said := range done.Streams {
		done.Streams[i] = streams{moveBack(said.Stdout), moveBack(said.Stderr)}
	}
	done.Files, err = pack(work, o.Files)
	return done, err
}

func (w *worker) runCommands(ctx context.Context, commands []process.Command) (done completion, err error) {
	said := make([]struct{ stdout, stderr bytes.Buffer }, len(commands))
	for i := range commands {
		c := &commands[i]
		// gob turns an empty environment into nil, which would mean this process's.
		c.Env, c.Stdout, c.Stderr = append([]string{}, c.Env...), &said[i].stdout, &said[i].stderr
	}
	done.Outcome, _, err = w.run(ctx, commands)
	for i := range said {
		done.Streams = append(done.Streams, streams{said[i].stdout.Bytes(), said[i].stderr.Bytes()})
	}
	return done, err
}
