package driver

import (
	"context"

	"github.com/hipbuild/hipbuild/planner"
)

// StockLinker spells links as a person would type them, for another build system to run.
type StockLinker interface {
	// StockLink returns the command that links device code, if there is any to
	// link, and the one that then makes a program or shared library.
	StockLink(ctx context.Context, l planner.Link, objects, libraries []string, output string) (device, host []string, err error)
	// StockMerge is StockLink for the one object of a sealed archive.
	StockMerge(ctx context.Context, l planner.Link, objects, libraries []string, output string) (device, host []string, err error)
}
