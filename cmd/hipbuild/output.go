package main

import (
	"encoding/json"
	"io"
	"os"

	"github.com/hashicorp/go-hclog"
)

// newLogger returns the log that HIPBUILD_LOG asks for. A value that names no level means debug.
func newLogger() hclog.Logger {
	name := os.Getenv("HIPBUILD_LOG")
	if name == "" || name == "0" {
		return hclog.NewNullLogger()
	}
	level := hclog.LevelFromString(name)
	if level == hclog.NoLevel {
		level = hclog.Debug
	}
	return hclog.New(&hclog.LoggerOptions{Name: "hipbuild", Level: level, Output: os.Stderr})
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
