package toolchain

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// clang is what a compiler says of itself. Its ROCm is the one it finds unaided, if any.
type clang struct {
	AMD
	ResourceDir string
}

// describeClang asks for a job list, which shows the real clang behind any wrapper.
func describeClang(ctx context.Context, v *files.View, path string) (clang, error) {
	return files.Remember(v, []string{"clang", path}, func(v *files.View) (clang, error) {
		dependOnProgram(v, path)
		jobs, err := askAndDepend(ctx, v, path, "-###", "-v", "-x", "hip", "--offload-arch=gfx906", "-nogpulib", "-nogpuinc", "-c", os.DevNull)
		if err != nil {
			return clang{}, fmt.Errorf("%s is not a clang that compiles HIP: %w", path, err)
		}
		const quoted = `("(?:[^"\\]|\\.)*")`
		program := unquote(capture(`(?m)^ `+quoted+` "-cc1"`, jobs))
		version := capture(`clang version (\d+(?:\.\d+)*)`, jobs)
		if program == "" || version == "" {
			return clang{}, fmt.Errorf("%s is not a clang that compiles HIP: -### shows no compile job", path)
		}
		v.Touch(program)
		c := clang{
			AMD: AMD{
				Compiler: path,
				Version:  version,
				Major:    versionPart(version, 0),
				BinDir:   filepath.Dir(program),
				ROCm:     capture(`Found HIP installation: (.*), version`, jobs),
			},
			ResourceDir: unquote(capture(`"-resource-dir" `+quoted, jobs)),
		}

		// A clang built without the AMDGPU back end fails here, and so knows no arch.
		cpus, _ := askAndDepend(ctx, v, program, "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus")
		c.Archs = regexp.MustCompile(`\bgfx[0-9][0-9a-z-]*`).FindAllString(cpus, -1)

		// AMD's builds bring their translator, from ROCm 6.4; upstream has a back end from 22.
		translator := c.Major >= 19 && v.Exists(filepath.Join(c.BinDir, "amd-llvm-spirv"))
		c.SPIRVBackend = !translator && c.Major >= spirvClang
		c.SPIRV = translator || c.SPIRVBackend
		return c, ctx.Err()
	})
}

// unquote undoes the quoting of -###, which is Go's but for an escaped dollar sign.
func unquote(word string) string {
	text, _ := strconv.Unquote(regexp.MustCompile(`\\(\$)|(\\.)`).ReplaceAllString(word, "$1$2"))
	return text
}
