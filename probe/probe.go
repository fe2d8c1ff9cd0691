// Package probe finds the GPUs and toolchains of a machine or cluster.
//
// Its functions take a view of the file system, in which hipbuild remembers
// their answers. Other callers pass nil, and get a fresh answer each time.
package probe

import "github.com/hipbuild/hipbuild/internal/sys/files"

func orFresh(view *files.View) *files.View {
	if view == nil {
		return files.Open("")
	}
	return view
}
