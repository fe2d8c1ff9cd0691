package includes

import (
	"strconv"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// facts is what a file's text says about the files and clocks that it may
// consult, in any branch of its conditionals.
type facts struct {
	named []Header // included, embedded or tested for
	// mentioned look like headers' names in macros and conditions. They count
	// only where some file tests for a header through a macro.
	mentioned        []Header
	includesByMacro  bool
	testsByMacro     bool
	assembled        []string // named by .incbin or .include
	assemblesByMacro bool
	usesClock        string // the macro, if SOURCE_DATE_EPOCH would fix its value
	unrepeatable     string
}

// encode gives five fixed fields, and then a tag and a name for each item of the lists.
func (f *facts) encode() []byte {
	fields := []string{strconv.FormatBool(f.includesByMacro), strconv.FormatBool(f.testsByMacro), f.usesClock, f.unrepeatable, strconv.FormatBool(f.assemblesByMacro)}
	quote := map[bool]string{false: "<", true: `"`}
	for _, header := range f.named {
		fields = append(fields, "n"+quote[header.Quoted], header.Name)
	}
	for _, header := range f.mentioned {
		fields = append(fields, "m"+quote[header.Quoted], header.Name)
	}
	for _, name := range f.assembled {
		fields = append(fields, "a", name)
	}
	return files.EncodeFields(fields)
}

func decodeFacts(data []byte) *facts {
	fields := files.DecodeFields(data)
	if len(fields) < 5 {
		return &facts{unrepeatable: "a header could not be scanned"}
	}
	f := &facts{includesByMacro: fields[0] == "true", testsByMacro: fields[1] == "true", usesClock: fields[2], unrepeatable: fields[3]}
	f.assemblesByMacro = fields[4] == "true"
	for fields = fields[5:]; len(fields) >= 2; fields = fields[2:] {
		switch tag, name := fields[0], fields[1]; tag {
		case "n<", `n"`:
			f.named = append(f.named, Header{name, tag[1] == '"'})
		case "m<", `m"`:
			f.mentioned = append(f.mentioned, Header{name, tag[1] == '"'})
		default:
			f.assembled = append(f.assembled, name)
		}
	}
	return f
}
