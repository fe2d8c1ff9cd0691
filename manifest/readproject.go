package manifest

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

var (
	projectName = lazyregexp.New(`^[^/\\\p{Cc}.][^/\\\p{Cc}]*$`)
	version     = lazyregexp.New(`^\d+(\.\d+){0,3}$`)
	slurmTime   = lazyregexp.New(`^(\d+-)?\d+(:\d+){0,2}$|^(?i:unlimited|infinite)$`)
)

func (r *reader) readProject(root *tomldoc.Node, path string, opts Options) *Project {
	p := &Project{At: r.place(root), Path: path, Dir: filepath.Dir(path), byName: map[string]*Target{}}
	p.Options = r.readOptions(root.Field("options"), opts.Set)
	project := root.Field("project")
	p.Name = r.matching(project.Field("name"), r.text(project.Field("name")), projectName, "use a name that a folder could have")
	if len(p.Name) > maxName {
		r.fail(project.Field("name"), "", "the name is longer than %d bytes", maxName)
	}
	p.Version = r.matching(project.Field("version"), r.text(project.Field("version")), version, `write numbers and dots, as in "1.2.0"`)
	p.Std = cmp.Or(r.standard(project.Field("std"), "c++", cxxStandard), "c++17")
	p.CStd = r.standard(project.Field("c-std"), "c", cStandard)
	p.Devices = r.readDevices(root.Field("device"))
	p.GPUs = r.readGPUs(project.Field("gpus"), p.Devices)
	p.profiles = r.readProfiles(root.Field("profile"))
	p.toolchains = r.readToolchains(root.Field("toolchain"))
	p.Cache = r.readCache(root.Field("cache"))
	p.Slurm = r.readSlurm(root.Field("slurm"))
	p.CMake = r.readCMake(root.Field("cmake"))

	for _, n := range r.atMost(maxTargets, "targets", root.Field("target")) {
		t := r.readTarget(n, p)
		p.Targets, p.byName[t.Name] = append(p.Targets, t), t
	}
	for _, n := range r.atMost(maxGenerators, "generators", root.Field("generate")) {
		p.Generators = append(p.Generators, r.readGenerator(n))
	}
	switch {
	case p.CMake != nil && len(p.Targets)+len(p.Generators) > 0:
		r.failAtKey(root.Field("cmake"), "remove [cmake], or the [target] and [generate] tables", "[cmake] stands in for targets, so a manifest cannot have both")
	case len(p.Targets) > 0:
		p.Name = cmp.Or(p.Name, p.Targets[0].Name) // not the folder's name, which differs between checkouts
	case cmp.Or(root.Field("cmake"), root.Field("cache"), root.Field("toolchain"), root.Field("device")) == nil:
		r.fail(root, "add a [target.NAME] table with a kind and sources, or a [cmake] table", "the manifest names nothing to build")
	}
	p.Name = cmp.Or(p.Name, "project")
	return p
}

func (r *reader) atMost(limit int, what string, table *tomldoc.Node) []*tomldoc.Node {
	if table != nil && len(table.Fields) > limit {
		r.failAtKey(table.Ordered()[limit], "", "more than the limit of %d %s", limit, what)
		return nil
	}
	return sortedFields(table)
}

func (r *reader) readDevices(table *tomldoc.Node) map[string]gpu.Device {
	devices := map[string]gpu.Device{}
	for _, n := range table.Ordered() {
		d := gpu.Device{
			Name:         r.name(n, "a device"),
			Arch:         r.text(n.Field("arch")),
			ComputeUnits: r.number(n.Field("compute-units")),
			Chiplets:     r.number(n.Field("chiplets")),
			WaveSize:     r.number(n.Field("wave-size")),
			SharedBytes:  r.number(n.Field("shared-bytes")),
		}
		if name := strings.ToLower(d.Name); name == "native" || name == "cluster" {
			r.failAtKey(n, "choose another name", "%q already has a meaning in a list of GPUs", d.Name)
		}
		if product, ok := gpu.Lookup(d.Arch); ok {
			r.fail(n.Field("arch"), `write "`+product.Arch+`"`, "%q is a product, not an arch", d.Arch)
		} else if _, err := gpu.ParseTarget(d.Arch); err != nil {
			r.fail(n.Field("arch"), gpu.Suggest(d.Arch), "%v", err)
		} else if _, err := gpu.Complete(d); err != nil {
			r.failAtKey(n, "", "%v", err)
		}
		devices[d.Name] = d
	}
	return devices
}

func (r *reader) readGPUs(n *tomldoc.Node, devices map[string]gpu.Device) []string {
	if n == nil {
		return []string{"native"}
	}
	list := r.list(n)
	var entry *gpu.EntryError
	if _, err := gpu.Resolve(list, devices, nil, nil); errors.As(err, &entry) {
		r.fail(r.place(n).Item(list[entry.Index]).node, entry.Hint, "%s", entry.Problem)
	} else if err != nil {
		r.fail(n, "", "%v", err)
	}
	return list
}

func (r *reader) readToolchains(table *tomldoc.Node) map[string]deferred[Toolchain] {
	toolchains := map[string]deferred[Toolchain]{}
	for _, n := range table.Ordered() {
		toolchains[n.Name] = lazily(r, func() Toolchain {
			return Toolchain{
				Compiler:     r.program(n.Field("compiler")),
				HostCompiler: r.program(n.Field("host-compiler")),
				ROCm:         r.absolute(n.Field("rocm")),
				DeviceLibs:   r.absolute(n.Field("device-libs")),
			}
		})
	}
	return toolchains
}

func (r *reader) readCache(n *tomldoc.Node) Cache {
	c := Cache{
		Dir:               r.absolute(n.Field("dir")),
		Remote:            r.text(n.Field("remote")),
		RemoteReadOnly:    r.boolean(n.Field("remote-read-only")),
		RemoteTrustedKeys: r.list(n.Field("remote-trusted-keys")),
	}
	if cache.IsFolder(c.Remote) {
		c.Remote = r.absolute(n.Field("remote"))
	} else if _, err := cache.DescribeRemote(c.Remote); err != nil && r.unset == nil {
		r.fail(n.Field("remote"), "", "%v", err)
	}
	if keys := n.Field("remote-trusted-keys"); len(itemsOf(keys)) > 0 && len(c.RemoteTrustedKeys) == 0 && r.unset == nil {
		r.fail(keys, "to trust every writer, remove the setting", "%q names no key", keys.Name)
	}
	if size := n.Field("max-size"); size != nil {
		var err error
		if c.MaxSize, err = diag.ParseSize(r.text(size)); err != nil || c.MaxSize <= 0 {
			r.fail(size, `write one such as "20G" or "500M"`, "%q is not a size above zero", r.text(size))
		}
	}
	return c
}

func (r *reader) readSlurm(n *tomldoc.Node) Slurm {
	return Slurm{
		Partition: r.text(n.Field("partition")),
		Account:   r.text(n.Field("account")),
		Nodes:     r.number(n.Field("nodes")),
		Time:      r.matching(n.Field("time"), r.text(n.Field("time")), slurmTime, `write minutes, "HH:MM:SS" or "DAYS-HH"`),
		Args:      r.list(n.Field("args")),
	}
}
