package probe

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

var (
	agentHeading = lazyregexp.New(`(?m)^[\s*#>]*Agent \d+[\s*]*$`)
	agentISA     = lazyregexp.New(`amdgcn-amd-amdhsa--(gfx[0-9a-f]+(?::\w+[+-])*)(?:\s|$)`)
	agentLDS     = lazyregexp.New(`Segment:\s*GROUP[\s>]*Size:\s*(\d+)`)
)

// parseROCmInfo reads rocminfo's output. It relies on neither indentation nor
// rules, which a paste into a web page loses.
func parseROCmInfo(text string) Survey {
	var s Survey
	for _, agent := range agentHeading.Split(text, -1)[1:] {
		fields := firstFields(agent)
		// An agent that is cut short may lack its type.
		if fields["Device Type"] != "GPU" && !strings.HasPrefix(fields["Name"], "gfx") {
			continue
		}
		d := gpu.Device{
			Name:         fields["Marketing Name"],
			TargetID:     cmp.Or(submatch(agentISA, agent), fields["Name"]),
			ComputeUnits: leadingNumber(fields["Compute Unit"]),
			WaveSize:     leadingNumber(fields["Wavefront Size"]),
			SharedBytes:  leadingNumber(submatch(agentLDS, agent)) << 10,
		}
		d, err := withCatalog(d)
		if err != nil {
			s.warnf("agent %q is left out: %v", fields["Name"], err)
			continue
		}
		d.Chiplets = cmp.Or(d.Chiplets, gpu.UsualChiplets(d.Arch, d.ComputeUnits))
		found := GPU{Device: d, ordinal: len(s.GPUs)}
		if uuid := fields["Uuid"]; uuid != "GPU-XX" {
			found.UUID = uuid
		}
		s.GPUs = append(s.GPUs, found)
	}
	return s
}

// firstFields maps each "Name: value" of an agent. Later ones belong to its pools and ISAs.
func firstFields(agent string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(agent) {
		name, value, ok := strings.Cut(strings.TrimLeft(line, " \t>"), ":")
		if _, seen := fields[name]; ok && !seen {
			fields[name] = strings.TrimSpace(value)
		}
	}
	return fields
}

func submatch(pattern *lazyregexp.Regexp, text string) string {
	if m := pattern.FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}

// leadingNumber reads the 64 of "64(0x40)", or gives 0.
func leadingNumber(text string) int {
	digits, _, _ := strings.Cut(text, "(")
	number, _ := strconv.Atoi(strings.TrimSpace(digits))
	return number
}
