// Hipbuild builds HIP programs for AMD and NVIDIA GPUs.
package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
)

// commands holds a constructor per subcommand; each command's file adds its own.
var commands []func() *cobra.Command

func main() {
	root := &cobra.Command{Use: "hipbuild", Short: "Build HIP programs for AMD and NVIDIA GPUs"}
	for _, command := range commands {
		root.AddCommand(command())
	}
	if root.ExecuteContext(context.Background()) != nil {
		os.Exit(1)
	}
}
