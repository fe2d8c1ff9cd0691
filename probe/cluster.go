package probe

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// Slurm finds the types of GPU that a cluster's nodes declare as GRES or
// features. The answer is kept until slurm.conf or the hour changes.
func Slurm(ctx context.Context, view Host) (Survey, error) {
	view = thisMachine(view).view
	tool, installed := view.LookPath("scontrol")
	if !installed {
		return Survey{}, errors.New("scontrol is not on PATH; save `scontrol show nodes` on the cluster, and read it with `hipbuild probe --from FILE`")
	}
	hour := time.Now().UTC().Format("2006010215")
	return remember(view, []string{"scontrol", tool, hour}, func(view Host) (Survey, error) {
		_, _ = view.Digest(tool)
		_, _ = view.Digest(cmp.Or(view.Getenv("SLURM_CONF"), "/etc/slurm/slurm.conf"))
		view.Getenv("SLURM_CLUSTERS")
		view.Getenv("SLURM_CONF_SERVER")
		text, err := thisMachine(view).ask(ctx, tool, "show", "nodes")
		return parseScontrol(text), err
	})
}

// Cluster is Slurm for those who need only the devices.
func Cluster(ctx context.Context, view Host) ([]gpu.Device, error) {
	s, err := Slurm(ctx, view)
	return s.Devices(), err
}

var (
	nodeStart    = lazyregexp.New(`(?m)^\s*NodeName=`)
	nodeGRES     = lazyregexp.New(`\sGres=(\S+)`)
	nodeFeatures = lazyregexp.New(`\s(?:Available)?Features=(\S+)`)
	gresSockets  = lazyregexp.New(`\([^)]*\)`)
	migProfile   = lazyregexp.New(`[_-]?(?:mig[_-]?)?\dg\.\d+gb.*$`)
)

// parseScontrol reads `scontrol show nodes`, with or without --oneliner.
func parseScontrol(text string) Survey {
	var s Survey
	unknown := map[string][]string{} // nodes by GRES
	for _, record := range nodeStart.Split(text, -1)[1:] {
		name, _, _ := strings.Cut(strings.Join(strings.Fields(record), " "), " ")
		resources := gpuResources(submatch(nodeGRES, record))
		features := featureDevices(submatch(nodeFeatures, record))
		if len(resources) == 0 {
			// Where whole nodes are handed out, GPUs are often no GRES at all.
			for _, d := range features {
				s.addToType(d, name, 0)
			}
		}
		for _, resource := range resources {
			devices := features
			if d, ok := deviceNamed(resource.kind); ok {
				devices = []gpu.Device{d}
			}
			if len(devices) == 0 {
				gres := strings.TrimSuffix("gpu:"+resource.kind, ":")
				unknown[gres] = append(unknown[gres], name)
			}
			for _, d := range devices {
				s.addToType(d, name, resource.count/len(devices))
			}
		}
	}
	for _, gres := range slices.Sorted(maps.Keys(unknown)) {
		nodes := unknown[gres]
		s.warnf("the GPUs of GRES %q (%d node(s), first %s) are left out: neither type nor features name a known product or arch; list them by name",
			gres, len(nodes), nodes[0])
	}
	return s
}

func (s *Survey) addToType(d gpu.Device, node string, count int) {
	i := slices.IndexFunc(s.GPUs, func(g GPU) bool { return g.Device == d })
	if i < 0 {
		i = len(s.GPUs)
		s.GPUs = append(s.GPUs, GPU{Device: d})
	}
	entry := &s.GPUs[i]
	entry.Count += count
	if len(entry.Nodes) == 0 || entry.Nodes[len(entry.Nodes)-1] != node {
		entry.Nodes = append(entry.Nodes, node)
	}
}

type gpuResource struct {
	kind  string
	count int
}

// gpuResources reads a list such as "gpu:a100:4(S:0,1),mps:400" or "gpu:2".
func gpuResources(list string) []gpuResource {
	var resources []gpuResource
	for item := range strings.SplitSeq(gresSockets.ReplaceAllString(list, ""), ",") {
		parts := slices.DeleteFunc(strings.Split(item, ":"), func(part string) bool { return part == "no_consume" })
		if len(parts) == 0 || parts[0] != "gpu" {
			continue
		}
		resource := gpuResource{count: 1}
		if count, err := strconv.Atoi(parts[len(parts)-1]); err == nil {
			resource.count, parts = count, parts[:len(parts)-1]
		}
		if resource.kind = strings.Join(parts[1:], ":"); resource.count > 0 {
			resources = append(resources, resource)
		}
	}
	return resources
}

// featureDevices finds the GPUs among a node's features. A product says more
// than its arch, which is often listed beside it.
func featureDevices(list string) []gpu.Device {
	var devices []gpu.Device
	for feature := range strings.SplitSeq(list, ",") {
		// Some sites write GPU_SKU:A100.
		d, ok := deviceNamed(feature[strings.LastIndex(feature, ":")+1:])
		if !ok {
			continue
		}
		_, isProduct := gpu.Lookup(d.Name)
		if i := slices.IndexFunc(devices, func(other gpu.Device) bool { return other.Arch == d.Arch }); i < 0 {
			devices = append(devices, d)
		} else if isProduct {
			devices[i] = d
		}
	}
	return devices
}

// deviceNamed reads a product, an arch or a MIG profile as a site spells it.
func deviceNamed(name string) (gpu.Device, bool) {
	whole := migProfile.ReplaceAllString(name, "")
	sel, err := gpu.Resolve([]string{whole}, nil, nil, nil)
	if err != nil || len(sel.Devices) == 0 {
		return gpu.Device{}, false
	}
	d := sel.Devices[0]
	if whole != name {
		d.Name, d.ComputeUnits, d.Chiplets = d.Name+" MIG", 0, 0
	}
	return d, true
}
