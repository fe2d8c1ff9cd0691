package main

import (
	"fmt"
	"runtime/debug"
)

// version names the release, and the commit where Go recorded one.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" {
		return "(devel)"
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			return fmt.Sprintf("%s (commit %s)", info.Main.Version, setting.Value)
		}
	}
	return info.Main.Version
}
