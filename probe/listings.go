package probe

import (
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// Each reader takes its own lines of a paste, which are trimmed. It blanks
// them, so that no other reader takes them for a row of CSV.

var (
	nvidiaListRow   = lazyregexp.New(`^GPU \d+: (.+) \(UUID: (\S+)\)`)                            // -L
	nvidiaDetailRow = lazyregexp.New(`^(?:Product Name\s*: |<product_name>)([^<]+)`)              // -q, -q -x
	nvidiaTableRow  = lazyregexp.New(`^\|\s*\d+\s+(\S.*?)\s+(?:On|Off|TCC|WDDM|N/A)\s*\|\s*\w+:`) // no arguments

	amdSMIHeading  = lazyregexp.New(`^GPU: \d+$`)
	amdSMIField    = lazyregexp.New(`^(MARKET_NAME|DEVICE_ID|NUM_COMPUTE_UNITS|TARGET_GRAPHICS_VERSION):(.*)`)
	amdSMITableRow = lazyregexp.New(`^\|\s*[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d\s+(\S.*?)\s*\|`)

	rocmSMIField = lazyregexp.New(`^GPU\[(\d+)\]\s*:\s*([^:]*):?(.*)`)
	// The index, perhaps the node, and the device ID; --showhw has the arch two columns on.
	rocmSMITableRow = lazyregexp.New(`^\d+\s+(?:\d+\s+)?\[?(0x[0-9a-f]{4})\b(?:\s+\d+\s+(gfx\w+))?`)
	// Before ROCm 6 the table told nothing of what a GPU is.
	rocmSMIOldRow = lazyregexp.New(`^\d+\s+\S+[cC]\s+\S+\s+\S+Mhz\s`)
)

// takeRows makes a sighting of each line that row matches.
func takeRows(lines []string, row *lazyregexp.Regexp, read func(match []string) sighting) (all []sighting) {
	for i, line := range lines {
		if m := row.FindStringSubmatch(line); m != nil {
			all, lines[i] = append(all, read(m)), ""
		}
	}
	return all
}

// takeListings returns each listing that has a form of its own, the more telling ones first.
func takeListings(lines []string) [][]sighting {
	named := func(vendor gpu.Vendor) func([]string) sighting {
		return func(m []string) sighting {
			seen := sighting{vendor: vendor}
			seen.set("name", m[1])
			return seen
		}
	}
	return [][]sighting{
		takeAMDSMI(lines),
		takeROCmSMI(lines),
		takeRows(lines, amdSMITableRow, named(gpu.AMD)),
		takeRows(lines, rocmSMITableRow, func(m []string) sighting { return sighting{vendor: gpu.AMD, deviceID: m[1], arch: m[2]} }),
		takeRows(lines, rocmSMIOldRow, func([]string) sighting { return sighting{vendor: gpu.AMD} }),
		takeRows(lines, nvidiaListRow, func(m []string) sighting { return sighting{vendor: gpu.NVIDIA, name: m[1], uuid: m[2]} }),
		takeRows(lines, nvidiaDetailRow, named(gpu.NVIDIA)),
		takeRows(lines, nvidiaTableRow, named(gpu.NVIDIA)),
	}
}

// takeAMDSMI reads `amd-smi static` or `list`: a heading for each GPU, then its fields.
// Lines that grep picked have no headings, so a field that comes again starts the next GPU.
func takeAMDSMI(lines []string) (all []sighting) {
	var labels map[string]bool
	for i, line := range lines {
		m := amdSMIField.FindStringSubmatch(line)
		if amdSMIHeading.MatchString(line) || m != nil && (labels == nil || labels[m[1]]) {
			all, labels = append(all, sighting{vendor: gpu.AMD}), map[string]bool{}
		}
		if m != nil {
			labels[m[1]], lines[i] = true, ""
			all[len(all)-1].set(m[1], m[2])
		}
	}
	return all
}

// takeROCmSMI reads lines such as "GPU[0] : Card Series: ...", which come by topic and not by GPU.
func takeROCmSMI(lines []string) (all []sighting) {
	places, given := map[string]int{}, map[[2]string]int{}
	for i, line := range lines {
		m := rocmSMIField.FindStringSubmatch(line)
		if m == nil {
			continue
		}
		index, label := m[1], m[2]
		at, known := places[index]
		// A field that a GPU has already starts another node's listing.
		if !known || given[[2]string{index, label}] == at+1 && all[at].field(label) != nil {
			at, all = len(all), append(all, sighting{vendor: gpu.AMD})
		}
		places[index], given[[2]string{index, label}], lines[i] = at, at+1, ""
		all[at].set(label, m[3])
	}
	return all
}
