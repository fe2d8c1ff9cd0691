package gpu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// amdFamily is a set of AMD processors that agree in all that matters here.
type amdFamily struct {
	processors     string
	generic        string
	sramecc, xnack bool
	waveSize       int
	sharedKiB      int // what one block can have, or 0 if that is not known
}

// amdFamilies follows the processor tables of LLVM's AMDGPUUsage. A test holds it against the newest clang.
var amdFamilies = []amdFamily{
	{"gfx801 gfx810", "", false, true, 64, 64},
	{"gfx802 gfx803 gfx805", "", false, false, 64, 64},
	{"gfx900 gfx902 gfx904 gfx909 gfx90c", "gfx9-generic", false, true, 64, 64},
	{"gfx906", "gfx9-generic", true, true, 64, 64},
	{"gfx908 gfx90a gfx940 gfx941", "", true, true, 64, 64},
	{"gfx942", "gfx9-4-generic", true, true, 64, 64},
	{"gfx950", "gfx9-4-generic", true, true, 64, 160},
	{"gfx1010 gfx1011 gfx1012 gfx1013", "gfx10-1-generic", false, true, 32, 64},
	{"gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036", "gfx10-3-generic", false, false, 32, 64},
	{"gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1154", "gfx11-generic", false, false, 32, 64},
	{"gfx1170 gfx1171 gfx1172", "gfx11-7-generic", false, false, 32, 64},
	{"gfx1200 gfx1201", "gfx12-generic", false, false, 32, 64},
	{"", "gfx12-5-generic", false, false, 32, 0}, // lacks its members' sramecc
	{"gfx1250 gfx1251", "gfx12-5-generic", true, false, 32, 0},
	{"gfx1310", "gfx13-generic", false, false, 32, 0},
	// Last, so that a misspelled arch is not taken for one of these.
	{"gfx600 gfx601 gfx602", "", false, false, 64, 32},
	{"gfx700 gfx701 gfx702 gfx703 gfx704 gfx705", "", false, false, 64, 64},
}

// integratedProcessors exist only inside a CPU package.
const integratedProcessors = "gfx801 gfx810 gfx902 gfx909 gfx90c gfx1013 gfx1033 gfx1035 gfx1036 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153"

const nvidiaProcessors = "sm_50 sm_52 sm_53 sm_60 sm_61 sm_62 sm_70 sm_72 sm_75 sm_80 sm_86 sm_87 sm_88 sm_89 sm_90 sm_100 sm_101 sm_103 sm_110 sm_120 sm_121"

// Every NVIDIA GPU has these. A kernel gets more shared memory only by asking at run time.
const (
	nvidiaWarpSize    = 32
	nvidiaSharedBytes = 48 << 10
)

func listed(list, word string) bool { return slices.Contains(strings.Fields(list), word) }

// familyOf finds a processor's family. A generic target gets the first that
// names it, which has just the features that the generic target has.
func familyOf(processor string) (amdFamily, bool) {
	for _, family := range amdFamilies {
		if listed(family.processors, processor) || (family.generic != "" && family.generic == processor) {
			return family, true
		}
	}
	return amdFamily{}, false
}

// features says which features a target may set. Of a processor that is not
// in the table, the compiler is the judge.
func (t Target) features() (sramecc, xnack bool) {
	if t.Vendor != AMD || t.Processor == SPIRV {
		return false, false
	}
	family, known := familyOf(t.Processor)
	return family.sramecc || !known, family.xnack || !known
}

// Known reports whether the target is one that exists, as far as this package
// knows. It tells a compiler that is too old from a misspelled arch.
func (t Target) Known() bool {
	if t.Vendor == NVIDIA {
		return listed(nvidiaProcessors, t.capability().arch())
	}
	_, known := familyOf(t.Processor)
	return known || t.Processor == SPIRV
}

// knownProcessors lists every processor and portable target of the tables.
func knownProcessors() []string {
	names := []string{SPIRV}
	for _, family := range amdFamilies {
		names = append(names, strings.Fields(family.processors)...)
		if family.generic != "" {
			names = append(names, family.generic)
		}
	}
	for _, name := range strings.Fields(nvidiaProcessors) {
		names = append(names, name, strings.Replace(name, "sm", "compute", 1))
	}
	return names
}

// capability is an NVIDIA processor name taken apart.
type capability struct {
	major, minor int
	suffix       string // "a": this capability alone; "f": its family
}

func (t Target) capability() capability {
	m := nvidiaProcessor.FindStringSubmatch(t.Processor)
	if m == nil {
		return capability{}
	}
	major, _ := strconv.Atoi(m[2])
	minor, _ := strconv.Atoi(m[3])
	return capability{major, minor, m[4]}
}

// family is what code with the suffix f is bound to: the major version, but for
// sm_101, which is the chip that CUDA 13 calls sm_110.
func (c capability) family() int {
	if c.major == 10 && c.minor == 1 {
		return 11
	}
	return c.major
}

func (c capability) arch() string { return fmt.Sprintf("sm_%d%d", c.major, c.minor) }
