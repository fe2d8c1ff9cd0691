package includes

import (
	"bytes"
	"fmt"
	"path/filepath"

	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

var (
	archTest = lazyregexp.New(`(?m)^[ \t]*#[ \t]*(?:if|ifdef|ifndef|elif)\b.*?\b(__GFX\d+__|__gfx\w+__|__AMDGCN_WAVEFRONT_SIZE(?:__)?)\b`)
	// A file that names SPIR-V's own macros has thought of it.
	awareOfSPIRV = lazyregexp.New(`\b__SPIRV(64)?__\b`)
)

// SPIRVWarnings names the files that choose code by macros which a SPIR-V pass leaves undefined:
// such code builds, and takes the wrong branch. It reads the sources and the headers that they
// can reach through includeDirs. All paths are absolute.
func SPIRVWarnings(view *files.View, sources, includeDirs []string) []string {
	scanner := Scanner{View: view}
	for _, dir := range includeDirs {
		scanner.Dirs = append(scanner.Dirs, Dir{Path: dir})
	}
	for _, source := range sources {
		// The compiler reports a file that cannot be read.
		_ = scanner.Follow(Dir{Path: filepath.Dir(source)}, filepath.Base(source))
	}
	var warnings []string
	for _, file := range scanner.Files {
		if at := archTest.FindSubmatchIndex(file.Text); at != nil && !awareOfSPIRV.Match(file.Text) {
			line := 1 + bytes.Count(file.Text[:at[2]], []byte("\n"))
			warnings = append(warnings, fmt.Sprintf(
				"%s:%d: %s does not describe the GPU that amdgcnspirv code will run on; ask at run time (warpSize), or handle __SPIRV__ in this file",
				file.Path, line, file.Text[at[2]:at[3]]))
		}
	}
	return warnings
}
