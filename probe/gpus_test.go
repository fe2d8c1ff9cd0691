package probe

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// Properties of KFD nodes, in the kernel's format.
const (
	cpuNode = "cpu_cores_count 64\nsimd_count 0\ngfx_target_version 0\n"
	mi210   = "simd_count 416\nsimd_per_cu 4\nwave_front_size 64\nlds_size_in_kb 64\ngfx_target_version 90010\ndevice_id 29711\ncapability 67108864\n"
	mi300x  = "simd_count 1216\nsimd_per_cu 4\nwave_front_size 64\nlds_size_in_kb 64\ngfx_target_version 90402\ndevice_id 29857\nnum_xcc 8\ncapability 2893521536\n"
	rx6700  = "simd_count 72\nsimd_per_cu 2\nwave_front_size 32\nlds_size_in_kb 64\ngfx_target_version 100301\ncapability 671326848\n"
	igpu    = "simd_count 4\nsimd_per_cu 2\nwave_front_size 32\nlds_size_in_kb 64\ngfx_target_version 100306\n"
)

// fakeMachine stands in for hardware that the tests do not have.
type fakeMachine struct {
	*testing.T
	root string
}

func newFakeMachine(t *testing.T, nodes ...string) fakeMachine {
	m := fakeMachine{t, t.TempDir()}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "HSA_") || strings.Contains(name, "_DEVICE") {
			t.Setenv(name, "")
			require.NoError(t, os.Unsetenv(name))
		}
	}
	t.Setenv("HIPBUILD_PROBE_ROOT", m.root)
	t.Setenv("PATH", filepath.Join(m.root, "bin"))
	m.write("dev/kfd", "")
	for i, node := range nodes {
		m.write(fmt.Sprintf("%s/%d/properties", kfdNodes, i), fmt.Sprintf("%sdrm_render_minor %d\nunique_id %d\n", node, 128+i, uint64(0xa0+i)<<56))
		m.write(fmt.Sprint("dev/dri/renderD", 128+i), "")
	}
	return m
}

func (m fakeMachine) write(name, text string) {
	require.NoError(m, files.WriteAtomic(filepath.Join(m.root, name), []byte(text), 0o777))
}

// tool installs a script that counts its runs.
func (m fakeMachine) tool(name, body string) (runs func() int) {
	log := filepath.Join(m.root, name+".log")
	m.write("bin/"+name, "#!/bin/sh\necho >>'"+log+"'\n"+body+"\n")
	return func() int {
		data, _ := os.ReadFile(log)
		return len(data)
	}
}

func (m fakeMachine) view() *files.View { return files.Open(filepath.Join(m.root, "memo")) }

func (m fakeMachine) survey() Survey {
	s, err := Local(m.Context(), m.view())
	require.NoError(m, err)
	return s
}

func archsOf(s Survey) string {
	var archs []string
	for _, found := range s.GPUs {
		archs = append(archs, found.Arch)
	}
	return strings.Join(archs, " ")
}

func TestKFDTopologyNeedsNoROCm(t *testing.T) {
	s := newFakeMachine(t, cpuNode, mi210, mi300x, rx6700).survey()
	assert.Equal(t, []gpu.Device{
		{Vendor: gpu.AMD, Name: "AMD Instinct MI210", Arch: "gfx90a", TargetID: "gfx90a:sramecc+:xnack-", ComputeUnits: 104, Chiplets: 1, WaveSize: 64, SharedBytes: 65536},
		{Vendor: gpu.AMD, Name: "AMD Instinct MI300X", Arch: "gfx942", TargetID: "gfx942:sramecc+:xnack-", ComputeUnits: 304, Chiplets: 8, WaveSize: 64, SharedBytes: 65536},
		{Vendor: gpu.AMD, Name: "AMD Radeon RX 6700", Arch: "gfx1031", TargetID: "gfx1031", ComputeUnits: 36, Chiplets: 1, WaveSize: 32, SharedBytes: 65536},
	}, s.Devices())
	assert.Empty(t, s.Warnings)
}

func TestNodesCountNumerically(t *testing.T) {
	nodes := []string{cpuNode, cpuNode, mi210, cpuNode, cpuNode, cpuNode, cpuNode, cpuNode, cpuNode, cpuNode, mi300x}
	assert.Equal(t, "gfx90a gfx942", archsOf(newFakeMachine(t, nodes...).survey()))
}

func TestModesComeFromTheDeviceAndTheEnvironment(t *testing.T) {
	const retiredBitOnly = "capability 524288\n"
	m := newFakeMachine(t, mi210+retiredBitOnly)
	t.Setenv("HSA_XNACK", "1")
	assert.Equal(t, "gfx90a:sramecc-:xnack+", m.survey().GPUs[0].TargetID)
}

func TestXNACKFollowsTheKernelsRule(t *testing.T) {
	const mi50, renoir = "simd_count 240\ngfx_target_version 90006\n", "simd_count 28\ngfx_target_version 90012\n"
	for _, c := range []struct {
		nodes             []string
		noretry, variable string
		want              gpu.Mode
	}{
		{[]string{mi210}, "-1", "", gpu.Off},
		{[]string{mi210}, "0", "", gpu.On},
		{[]string{mi210}, "0", "0", gpu.Off},
		{[]string{mi210, mi300x}, "1", "1", gpu.On},
		{[]string{mi210, rx6700}, "0", "1", gpu.Off},
		{[]string{mi50}, "-1", "1", gpu.Off},
		{[]string{mi50}, "0", "", gpu.On},
		{[]string{renoir}, "-1", "", gpu.On},
		{[]string{renoir}, "1", "", gpu.Off},
		{[]string{renoir, mi210}, "-1", "", gpu.Off},
	} {
		m := newFakeMachine(t, c.nodes...)
		m.write("sys/module/amdgpu/parameters/noretry", c.noretry+"\n")
		t.Setenv("HSA_XNACK", c.variable)
		assert.Equal(t, c.want, m.survey().GPUs[0].Target().XNACK, c)
	}
}

func TestAContainerSeesOnlyItsOwnDevices(t *testing.T) {
	m := newFakeMachine(t, cpuNode, mi210, mi300x)
	require.NoError(t, os.Remove(filepath.Join(m.root, "dev/dri/renderD129")))
	t.Setenv("HIP_VISIBLE_DEVICES", "0")
	s := m.survey()
	assert.Equal(t, "gfx942", archsOf(s))
	assert.Contains(t, s.Notes[0], "MI210 (gfx90a) is out of reach")
}

func TestOverriddenArchShowsBothAndBuildsForTheEffectiveOne(t *testing.T) {
	m := newFakeMachine(t, cpuNode, rx6700, mi300x)
	t.Setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
	t.Setenv("HSA_OVERRIDE_GFX_VERSION_2", "9.0.10")
	s := m.survey()
	assert.Equal(t, "AMD Radeon RX 6700 (gfx1031, running as gfx1030)", s.GPUs[0].String())
	assert.Contains(t, s.Warnings[0], "a gfx1031, pass for gfx1030")
	sel, err := gpu.Resolve([]string{"native"}, nil, func() ([]gpu.Device, error) { return s.Devices(), nil }, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"gfx1030", "gfx90a"}, sel.Archs(gpu.AMD))
}

func TestAnUncoveredIntegratedGPUGetsAMask(t *testing.T) {
	s := newFakeMachine(t, cpuNode, igpu, rx6700).survey()
	assert.Equal(t, "gfx1036 gfx1031", archsOf(s), "native covers it")
	assert.Contains(t, s.MaskAdvice([]gpu.Target{s.GPUs[1].Target()}), "HIP_VISIBLE_DEVICES=1")
	assert.Empty(t, s.MaskAdvice([]gpu.Target{{Vendor: gpu.AMD, Processor: "gfx10-3-generic"}}))
}

const twoNVIDIAGPUs = `echo "GPU-11aa, NVIDIA A100-SXM4-80GB, 8.0"; echo "GPU-11bb, NVIDIA H100 80GB HBM3, 9.0"`

func TestVisibilityVariables(t *testing.T) {
	for variables, want := range map[string]string{
		"ROCR_VISIBLE_DEVICES=2,0":                       "gfx1031 gfx90a sm_80 sm_90",
		"ROCR_VISIBLE_DEVICES=":                          "sm_80 sm_90",
		"ROCR_VISIBLE_DEVICES=GPU-A2,9,0":                "gfx942 sm_80 sm_90",
		"ROCR_VISIBLE_DEVICES=GPU-a":                     "sm_80 sm_90",
		"ROCR_VISIBLE_DEVICES=1,1,0":                     "gfx942 sm_80 sm_90",
		"HIP_VISIBLE_DEVICES=1,1,0":                      "gfx942 gfx90a sm_80 sm_90",
		"HIP_VISIBLE_DEVICES=-1":                         "sm_80 sm_90",
		"HIP_VISIBLE_DEVICES=":                           "sm_80 sm_90",
		"ROCR_VISIBLE_DEVICES=2,1 HIP_VISIBLE_DEVICES=1": "gfx942 sm_80 sm_90",
		"CUDA_VISIBLE_DEVICES=1":                         "gfx942 sm_90",
		"CUDA_VISIBLE_DEVICES=1 HIP_VISIBLE_DEVICES=0":   "gfx90a sm_90",
		"CUDA_VISIBLE_DEVICES=":                          "",
		"CUDA_VISIBLE_DEVICES=1,1":                       "gfx942",
		"CUDA_VISIBLE_DEVICES=GPU-11b":                   "sm_90",
		"GPU_DEVICE_ORDINAL=0":                           "gfx90a gfx942 gfx1031 sm_80 sm_90",
	} {
		t.Run(variables, func(t *testing.T) {
			m := newFakeMachine(t, cpuNode, mi210, mi300x, rx6700)
			m.tool("nvidia-smi", twoNVIDIAGPUs)
			for variable := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			assert.Equal(t, want, archsOf(m.survey()))
		})
	}
}

func TestAMIGInstanceClaimsNoComputeUnits(t *testing.T) {
	m := newFakeMachine(t)
	m.tool("nvidia-smi", `echo "GPU-1, NVIDIA A100-SXM4-80GB, 8.0"`)
	assert.Equal(t, 108, m.survey().GPUs[0].ComputeUnits)
	t.Setenv("CUDA_VISIBLE_DEVICES", "MIG-5c89852c")
	assert.Equal(t, "sm_80", archsOf(m.survey()))
	assert.Zero(t, m.survey().GPUs[0].ComputeUnits)
}

func TestNVIDIASMIRunsAgainOnlyWhenTheMachineChanges(t *testing.T) {
	m := newFakeMachine(t)
	runs := m.tool("nvidia-smi", twoNVIDIAGPUs)
	first := m.survey()
	assert.Equal(t, first, m.survey())
	t.Setenv("CUDA_VISIBLE_DEVICES", "1")
	assert.Equal(t, "sm_90", archsOf(m.survey()))
	require.Equal(t, 1, runs())
	for i, file := range []string{"proc/sys/kernel/random/boot_id", "proc/driver/nvidia/version", "proc/self/cgroup", "dev/nvidia1"} {
		m.write(file, "new")
		m.survey()
		assert.Equal(t, 2+i, runs(), file)
	}
}

func TestAFailingNVIDIASMIIsAnErrorOnlyWithADriver(t *testing.T) {
	m := newFakeMachine(t, mi210)
	runs := m.tool("nvidia-smi", `echo "cannot reach the driver"; exit 9`)
	assert.Contains(t, m.survey().Notes[0], "cannot reach the driver")
	m.write("proc/driver/nvidia/version", "580")
	for range 2 {
		s, err := Local(t.Context(), m.view())
		require.ErrorContains(t, err, "nvidia-smi failed with status 9: cannot reach the driver")
		assert.Equal(t, "gfx90a", archsOf(s))
	}
	assert.Equal(t, 3, runs(), "a failure is not remembered")
}

func TestAnOldDriverLeavesTheArchToTheCatalog(t *testing.T) {
	m := newFakeMachine(t)
	m.tool("nvidia-smi", `case $1 in *compute_cap) echo 'Field "compute_cap" is not a valid field to query.'; exit 2;; esac; echo "GPU-1, Tesla V100-SXM2-16GB"`)
	assert.Equal(t, "sm_70", archsOf(m.survey()))
}

func TestAHungToolTimesOut(t *testing.T) {
	m := newFakeMachine(t)
	m.tool("nvidia-smi", "exec /bin/sleep 600")
	_, err := machine{view: m.view(), root: m.root, timeout: 50 * time.Millisecond}.survey(t.Context())
	assert.ErrorContains(t, err, "nvidia-smi timed out after 50ms; to build without asking it, name the GPUs with --gpus")
}

func TestSlurmIsAskedAgainWhenItsConfigurationChanges(t *testing.T) {
	m := newFakeMachine(t)
	_, err := Slurm(t.Context(), m.view())
	require.ErrorContains(t, err, "scontrol is not on PATH")

	t.Setenv("SLURM_CONF", filepath.Join(m.root, "slurm.conf"))
	m.tool("scontrol", `read -r line <"$SLURM_CONF"; echo "$line"`)
	for product, arch := range map[string]string{"mi210": "gfx90a", "a100": "sm_80"} {
		m.write("slurm.conf", "NodeName=n1 Gres=gpu:"+product+":1\n")
		s, err := Slurm(t.Context(), m.view())
		require.NoError(t, err)
		assert.Equal(t, arch, archsOf(s))
	}
}
