package clang

import (
	"context"

	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

var (
	// loopWarning is about a loop's pragma that could not be followed. From IR it has no place.
	loopWarning = lazyregexp.New(`(?m)^.*warning: .*\[-Wpass-failed.*\n|^\d+ warnings? generated.*\n`)
	loopPragma  = lazyregexp.New(`diagnostic\s+(\w+)\s+\\?"-Wpass-failed`)
)

// sourceSilences reports whether a back end's words are only warnings about loops that the source has a
// pragma to ignore. Kernel libraries do so for their largest templates, which would else be optimised twice.
func (c *compilation) sourceSilences(ctx context.Context, words runner.Artifact, front runner.Result) (bool, error) {
	said, err := c.r.Read(ctx, words)
	if err != nil || loopWarning.ReplaceAllString(driver.WithoutColour(string(said)), "") != "" {
		return false, err
	}
	sets, err := c.r.Sets(ctx, front)
	ignores := false
	for _, text := range c.textsMentioning(append(sets, runner.Set{Read: []string{c.Source}}), "-Wpass-failed") {
		for _, pragma := range loopPragma.FindAllStringSubmatch(string(text), -1) {
			if ignores = pragma[1] == "ignored"; !ignores {
				return false, err
			}
		}
	}
	return ignores, err
}
