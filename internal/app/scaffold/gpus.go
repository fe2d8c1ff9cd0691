package scaffold

import (
	"context"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/probe"
)

// ChooseGPUs checks the list that the user gave. Given none, it picks one that
// builds on this machine, with a note if that is a guess.
func ChooseGPUs(ctx context.Context, given string) (gpus []string, note string, err error) {
	if given != "" {
		gpus = gpu.SplitList(given)
		_, err = gpu.Resolve(gpus, nil, nil, nil)
		return gpus, "", err
	}
	view := files.Open("")
	defer view.Close()
	// A probe that fails is for `doctor` to explain; here it only narrows the choice.
	if devices, _ := probe.GPUs(ctx, view); len(devices) > 0 {
		return []string{"native"}, "", nil
	}
	if _, err := toolchain.FindAMD(ctx, view, toolchain.Overrides{}, nil); err == nil {
		gpus = append(gpus, "mi210")
	}
	if _, err := toolchain.FindNVIDIA(ctx, view, toolchain.Overrides{}, nil); err == nil {
		gpus = append(gpus, "a100")
	}
	if gpus == nil {
		return []string{"mi210"}, "no GPU and no HIP compiler were found; `hipbuild doctor` says what to install", ctx.Err()
	}
	return gpus, "no GPU is visible here, so `gpus` is a guess: name yours", ctx.Err()
}
