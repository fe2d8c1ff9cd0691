package hostcc

import (
	"bytes"
	"os"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process/observe"
)

// describeWrapper returns what the environment makes of a wrapper. Its files are observed in each action,
// but no tracer sees it read a variable. The whole environment in the key would end all sharing, so the key
// gets the jobs that it runs today, and each variable whose name it or one of its files spells.
func (p *prober) describeWrapper(c *Compiler, program string) string {
	p.view.Hostname() // it may add -march=native
	identity, _ := p.ask("-###", "-pipe", "-c", "-x", "c++", os.DevNull, "-o", os.DevNull)
	c.DebugInfo = strings.Contains(identity, "'-g") || strings.Contains(identity, "-debug-info-kind=")

	itself, _ := p.view.ReadFile(program)
	texts := [][]byte{itself}
	for _, a := range p.seen.Accesses {
		if a.Use&observe.Read != 0 && a.Mode != 0 {
			texts = append(texts, p.view.Text(a.Path))
		}
	}
	texts = slices.CompactFunc(slices.SortedFunc(slices.Values(texts), bytes.Compare), bytes.Equal)
	return strings.Join(append([]string{identity}, p.view.Variables(files.VariableNames(texts...))...), "\x00")
}
