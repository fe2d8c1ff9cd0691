package probe

import (
	"cmp"
	"encoding/csv"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// delimiters are a spreadsheet's, and Markdown's. The comma is last, since it may be a decimal sign.
const delimiters = "\t;|,"

var (
	productLike    = lazyregexp.New(`^(?:(?:NVIDIA|Tesla|GeForce|Quadro|TITAN|GRID|RTX|AMD (?:Instinct|Radeon)|Instinct|Radeon) [^:]*\d|[A-Z]{1,2}\d{1,4}[A-Z]?\b[^:]*$)`)
	capabilityLike = lazyregexp.New(`^\d{1,2}[.,]\d$`)
	bareCapability = lazyregexp.New(`^(\d+, *)?([3-9]|1\d)\.\d$`) // perhaps after the index
	// A comment or root's prompt, a sheet's sums, and rocm-smi's row about the driver.
	noGPURow = lazyregexp.New(`(?i)^# |^[\t;|," ]*(system|(grand |sub)?total|sum|average)\b`)
	// A line of amdgpu-arch, rocm_agent_enumerator or nvptx-arch, perhaps after uniq -c.
	archLike = lazyregexp.New(`(?i)^(?:\d+ +)?(gfx[0-9a-f]{3,5}(?::\w+[+-])*|sm_\d{2,3}[af]?)$`)
)

func splitRow(line string, delimiter rune) []string {
	reader := csv.NewReader(strings.NewReader(line))
	reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = delimiter, true, delimiter != '\t'
	cells, _ := reader.Read() // with LazyQuotes, only an empty line fails
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells
}

// header is the row that names a table's columns.
type header struct {
	delimiter rune
	labels    []string
}

func readHeader(line string) *header {
	for _, delimiter := range delimiters {
		labels := splitRow(line, delimiter)
		if slices.ContainsFunc(labels, func(label string) bool {
			return new(sighting).field(label) != nil && !strings.ContainsAny(label, "0123456789:"+delimiters)
		}) {
			if len(labels) == 1 {
				delimiter = '\t'
			}
			return &header{delimiter, labels}
		}
	}
	return nil
}

// read takes a row of the table. Without ok, the line is something else.
func (h *header) read(line string) (seen sighting, ok bool) {
	cells := splitRow(line, h.delimiter)
	if len(cells) != len(h.labels) {
		return seen, false
	}
	for i, cell := range cells {
		seen.set(h.labels[i], cell)
	}
	return seen, true
}

// readRows reads tables of delimited cells, as nvidia-smi, amd-smi and rocm-smi
// print them and spreadsheets save them, and lists of archs.
func readRows(lines []string) (all []sighting) {
	var columns *header
	for _, line := range lines {
		if strings.Trim(line, delimiters+`"-:=+ `) == "" || noGPURow.MatchString(line) {
			continue
		}
		if next := readHeader(line); next != nil {
			columns = next
			continue
		}
		seen, inTable := sighting{}, false
		if columns != nil {
			seen, inTable = columns.read(line)
		}
		// In a site's own sheet, "Name" may be the node's.
		if _, _, known := seen.identify(); !known && seen.arch+seen.capability == "" {
			seen = cmp.Or(readByLooks(line), seen)
		}
		if inTable || seen != (sighting{}) {
			all = append(all, seen)
		}
	}
	return all
}

// otherGPU returns a cell that names another GPU than the one seen in its row. Beside a
// name with its brand, a bare one such as A10 is taken for a rack's.
func otherGPU(seen sighting, cells []string) string {
	own, _ := gpu.Lookup(seen.name)
	for _, cell := range cells {
		product, isProduct := gpu.Lookup(cell)
		if arch := submatch(archLike, cell); strings.HasPrefix(arch, "sm_") && arch != seen.arch ||
			isProduct && product != own && (strings.Contains(cell, " ") || !strings.Contains(seen.name, " ")) {
			return cell
		}
	}
	return ""
}

// readByLooks reads a row whose columns are not named. It gives nothing for prose.
func readByLooks(line string) (seen sighting) {
	delimiter := ','
	if at := strings.IndexFunc(delimiters, func(d rune) bool { return strings.ContainsRune(line, d) }); at >= 0 {
		delimiter = rune(delimiters[at])
	}
	var capabilities []string
	cells := splitRow(line, delimiter)
	for _, cell := range cells {
		switch _, isProduct := gpu.Lookup(cell); {
		case archLike.MatchString(cell):
			seen.set("arch", submatch(archLike, cell))
		case capabilityLike.MatchString(cell):
			capabilities = append(capabilities, cell)
		case strings.HasPrefix(cell, "GPU-") && !strings.Contains(cell, " ") && cell != "GPU-Util":
			seen.uuid = cell
		case (isProduct || productLike.MatchString(cell)) && len(cell) > len(seen.name): // a rack may be called A10
			seen.name = cell
		}
	}
	seen.other = otherGPU(seen, cells)
	// Such a number may be a temperature too: the catalog knows better, and several are ambiguous.
	_, _, known := seen.identify()
	if len(capabilities) == 1 && !known && seen.arch == "" && (seen != sighting{} || bareCapability.MatchString(line)) {
		seen.capability = capabilities[0]
	}
	return seen
}
