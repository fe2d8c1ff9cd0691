package cacheconfig

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/manifest"
)

const (
	// RelayCommand is the subcommand of "cache" that calls cache.ServeRelay.
	RelayCommand    = "relay"
	journalVariable = "HIPBUILD_REMOTE_CACHE_JOURNAL"
	// remoteBackoff spares each of a build's launchers the wait for a server that is down.
	remoteBackoff = time.Minute
)

// ErrKeysUnknown means that no cached result may be used, as the manifest that names the trusted keys cannot be read.
var ErrKeysUnknown = errors.New("the trusted keys are not known")

// ForLauncher is ForFolder for one of a build tool's many commands, which a manifest that is being edited must not stop.
func ForLauncher(dir string) (cache.Options, error) {
	var table manifest.Cache
	if path, err := manifest.Find(dir); err == nil {
		if project, err := manifest.Load(path, manifest.Options{}); err == nil {
			table = project.Cache
		} else if text, _ := os.ReadFile(path); bytes.Contains(text, []byte("trusted")) && os.Getenv("HIPBUILD_REMOTE_CACHE_TRUSTED_KEYS") == "" {
			return cache.Options{}, ErrKeysUnknown
		}
	}
	options, err := Resolve(table)
	return AmongLaunchers(options), err
}

// AmongLaunchers makes a process share connections and failures with the launchers.
func AmongLaunchers(options cache.Options) cache.Options {
	if options.Remote == "" {
		return options
	}
	options.RemoteBackoff = remoteBackoff
	if self, err := os.Executable(); err == nil {
		options.Relay = []string{self, "cache", RelayCommand}
	}
	return options
}

// Environment hands options on to launchers, since a build folder elsewhere has no manifest above it.
func Environment(options cache.Options) []string {
	remote := options.Remote
	if remote != "" && cache.IsFolder(remote) {
		remote, _ = cache.DescribeRemote(remote) // absolute
	}
	env := []string{
		"HIPBUILD_CACHE_MAX_SIZE=" + strconv.FormatInt(options.MaxSize, 10),
		"HIPBUILD_REMOTE_CACHE=" + remote,
		"HIPBUILD_REMOTE_CACHE_READ_ONLY=" + strconv.FormatBool(options.RemoteReadOnly),
		"HIPBUILD_REMOTE_CACHE_TRUSTED_KEYS=" + strings.Join(options.TrustedKeys, ","),
		journalVariable + "=" + options.Journal,
	}
	for name, path := range map[string]string{"HIPBUILD_CACHE_DIR": options.Dir, "HIPBUILD_REMOTE_CACHE_SIGNING_KEY_FILE": os.Getenv("HIPBUILD_REMOTE_CACHE_SIGNING_KEY_FILE")} {
		if absolute, err := filepath.Abs(path); err == nil && path != "" {
			env = append(env, name+"="+absolute)
		}
	}
	return env
}
