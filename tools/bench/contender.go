package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// tool is a way to build a project.
type tool struct {
	name     string
	manifest bool     // hipbuild alone, without CMake
	launch   bool     // CMake with hipbuild as its launcher
	launcher string   // ccache or sccache
	option   string   // for CMake, as NAME=VALUE
	flags    []string // as environment variables, which CMake adds to the toolchain's
}

var (
	withManifest = tool{name: "hipbuild", manifest: true}
	withLaunch   = tool{name: "launch", launch: true}
	plain        = tool{name: "plain"}
	ccache       = tool{name: "ccache", launcher: "ccache"}
	sccache      = tool{name: "sccache", launcher: "sccache"}
)

// contender is a checkout of a project, built by one tool over a cache of its own.
type contender struct {
	*bench
	tool
	hipbuild   string // this build, or the one that it is held against
	project    project
	dir, cache string
	edits      int
	targets    []string // of a cold build; nil for all
	added      []string // fourth archs
}

// enter makes a contender for each tool. With -against it makes two for each of ours, the other build first, and no peer.
func (b *bench) enter(p project, tools ...tool) (all []*contender) {
	add := func(t tool, hipbuild string) {
		c := &contender{bench: b, tool: t, hipbuild: hipbuild, project: p}
		c.emptyCache()
		all = append(all, c)
	}
	for _, t := range tools {
		if b.plainOnly && t.launcher != "" {
			continue
		} else if b.against == "" {
			add(t, b.hipbuild)
		} else if t.manifest || t.launch {
			add(t, b.against)
			add(t, b.hipbuild)
		}
	}
	return all
}

func (c *contender) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = c.dir
	cmd.Env = append(cmd.Environ(), "HIPBUILD_CACHE_DIR="+c.cache, "XDG_RUNTIME_DIR="+c.cache, "HIPBUILD_GPUS="+strings.Join(c.project.gpus, ","),
		"CCACHE_DIR="+c.cache, "CCACHE_BASEDIR="+c.dir, "SCCACHE_DIR="+c.cache, "SCCACHE_SERVER_UDS="+c.cache+".socket")
	cmd.Env = append(cmd.Env, c.flags...)
	return cmd
}

func (c *contender) emptyCache() {
	c.stop()
	c.cache = c.newFolder()
}

// stop ends what the first compile started: sccache's server, or hipbuild's snapshots.
func (c *contender) stop() {
	if c.launcher == "sccache" && c.cache != "" {
		_ = c.command("sccache", "--stop-server").Run()
	} else if (c.manifest || c.launch) && c.cache != "" {
		_ = c.command(c.hipbuild, "snapshots", "stop").Run()
	}
}

func stopAll(all []*contender) {
	for _, c := range all {
		c.stop()
	}
}

// checkOut writes the project to a new folder.
func (c *contender) checkOut() {
	c.dir = c.newFolder()
	if c.project.dir != "" {
		must(c.command("cp", "-RLT", c.project.dir, "."))
		check(os.RemoveAll(c.dir + "/build"))
	}
	for name, content := range c.project.files {
		c.write(name, content)
	}
	if !c.manifest {
		c.write("hipbuild.toml", fmt.Sprintf("[project]\nname = 'bench'\n[cmake]\nrdc = %t\n", c.project.rdc))
		c.writeToolchain()
	}
}

func (c *contender) write(name, content string) {
	check(os.MkdirAll(filepath.Dir(filepath.Join(c.dir, name)), 0o777))
	check(os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o666))
}

// writeToolchain gives the peers the compiler and flags that hipbuild uses.
func (c *contender) writeToolchain() { must(c.command(c.hipbuild, "cmake")) }

func (c *contender) configure() {
	if c.manifest {
		return
	}
	args := []string{"-G", "Ninja", "-B", "build", "--toolchain", ".hipbuild-cmake/" + c.project.vendor + ".cmake", "-DCMAKE_BUILD_TYPE=Release"}
	if !c.launch {
		args = append(args, "-DHIPBUILD_LAUNCH=OFF")
	}
	args = append(args, c.project.options...)
	if c.option != "" {
		args = append(args, "-D"+c.option)
	}
	if c.launcher != "" {
		for _, language := range []string{"HIP", "CUDA"} {
			args = append(args, "-DCMAKE_"+language+"_COMPILER_LAUNCHER="+c.launcher)
		}
	}
	must(c.command(toolPath("cmake"), args...))
}

// toolPath prefers the last program of a name on PATH: the set-up's CMake 4 to the system's older one.
func toolPath(name string) string {
	path := name
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			path = found
		}
	}
	return path
}

func (c *contender) buildCommand(targets ...string) *exec.Cmd {
	jobs := fmt.Sprint("-j", c.jobs)
	if c.manifest {
		return c.command(c.hipbuild, append([]string{"build", jobs}, targets...)...)
	}
	return c.command("ninja", append([]string{"-C", "build", jobs}, targets...)...)
}

func (c *contender) build(targets ...string) time.Duration {
	start := time.Now()
	must(c.buildCommand(targets...))
	return time.Since(start)
}

// The works below each return the time of one measurement.

func (c *contender) cold() time.Duration {
	c.checkOut()
	c.emptyCache()
	c.configure()
	c.targets = c.sample()
	return c.build(c.targets...)
}

func (c *contender) editHost() time.Duration {
	c.edits++
	name := c.project.edited
	c.write(name, strings.Replace(c.project.files[name], hostConstant, fmt.Sprint(hostConstant, " + ", c.edits), 1))
	return c.build()
}

// addArch replaces the fourth arch by one that this cache has never seen.
func (c *contender) addArch() time.Duration {
	others := []string{"gfx908", "gfx906", "gfx1030", "gfx1101", "gfx1102", "gfx1031", "gfx900"}
	c.project.gpus = append(amdArchs(), others[len(c.added)%len(others)])
	c.added = append(c.added, c.project.gpus[3])
	if !c.manifest {
		c.writeToolchain()
		check(os.RemoveAll(filepath.Join(c.dir, "build")))
		c.configure()
	}
	return c.build()
}

func (c *contender) freshCheckout() time.Duration {
	c.checkOut()
	start := time.Now()
	c.configure()
	return time.Since(start) + c.build()
}

// recompileFromCache has every source of the library hit the launcher's cache.
func (c *contender) recompileFromCache() time.Duration {
	must(c.command("ninja", "-C", "build", "-t", "clean"))
	return c.build("kernels")
}
