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
	words := map[string]bool{}
	for _, text := range slices.CompactFunc(slices.SortedFunc(slices.Values(texts), bytes.Compare), bytes.Equal) {
		for word := range bytes.FieldsFuncSeq(text, endsName) {
			words[string(word)] = true
		}
	}
	for _, variable := range files.Environment() {
		// What PATH leads to is observed.
		if name, _, _ := strings.Cut(variable, "="); words[name] && name != "PATH" {
			identity += "\x00" + variable
		}
	}
	return identity
}

func endsName(r rune) bool {
	return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}
