// Package cacheconfig settles the cache's options for every command.
package cacheconfig

import (
	"cmp"
	"errors"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest"
)

// Resolve lays the environment over a manifest's [cache] table, which may be zero.
func Resolve(table manifest.Cache) (options cache.Options, err error) {
	options = cache.Options{
		Dir:            cmp.Or(os.Getenv("HIPBUILD_CACHE_DIR"), table.Dir),
		MaxSize:        cmp.Or(table.MaxSize, cache.DefaultMaxSize),
		Remote:         table.Remote,
		RemoteReadOnly: table.RemoteReadOnly,
		TrustedKeys:    table.RemoteTrustedKeys,
	}
	if strings.Contains(options.Dir, ":/") { // it may hold a password, so it is not shown
		return options, diag.Usagef("the local cache is a folder; an address belongs in HIPBUILD_REMOTE_CACHE or [cache] remote")
	}
	if options.Dir == "" { // callers keep other files below it before they open the cache
		if options.Dir, err = cache.DefaultDir(); err != nil {
			return options, err
		}
	}
	if text := os.Getenv("HIPBUILD_CACHE_MAX_SIZE"); text != "" {
		if options.MaxSize, err = diag.ParseSize(text); err != nil {
			return options, diag.Usagef("HIPBUILD_CACHE_MAX_SIZE: %v", err)
		}
		if options.MaxSize == 0 {
			return options, diag.Usagef("HIPBUILD_CACHE_MAX_SIZE must be more than zero")
		}
	}
	if text := os.Getenv("HIPBUILD_REMOTE_CACHE_READ_ONLY"); text != "" {
		if options.RemoteReadOnly, err = strconv.ParseBool(text); err != nil {
			return options, diag.Usagef("HIPBUILD_REMOTE_CACHE_READ_ONLY must be 1, 0, true or false, not %q", text)
		}
	}
	if address, set := os.LookupEnv("HIPBUILD_REMOTE_CACHE"); set { // empty turns the manifest's off
		options.Remote = address
	}
	if options.Remote != "" {
		if _, err := cache.DescribeRemote(options.Remote); err != nil {
			return options, diag.Usagef("%v", err)
		}
	}
	options.Journal = os.Getenv(journalVariable)
	return options, resolveKeys(&options)
}

// resolveKeys takes an empty variable as unset, which is what CI makes of a secret that a job may not see.
func resolveKeys(options *cache.Options) error {
	isSeparator := func(c rune) bool { return c == ',' || unicode.IsSpace(c) }
	if keys := strings.FieldsFunc(os.Getenv("HIPBUILD_REMOTE_CACHE_TRUSTED_KEYS"), isSeparator); len(keys) > 0 {
		options.TrustedKeys = keys
	}
	options.SigningKey = strings.TrimSpace(os.Getenv("HIPBUILD_REMOTE_CACHE_SIGNING_KEY"))
	if path := os.Getenv("HIPBUILD_REMOTE_CACHE_SIGNING_KEY_FILE"); path != "" && options.SigningKey == "" {
		key, err := os.ReadFile(path)
		if err != nil { // the "path" may be the key itself
			return diag.Usagef("cannot read the file in HIPBUILD_REMOTE_CACHE_SIGNING_KEY_FILE: %v", errors.Unwrap(err))
		}
		if options.SigningKey = strings.TrimSpace(string(key)); options.SigningKey == "" {
			return diag.Usagef("the file in HIPBUILD_REMOTE_CACHE_SIGNING_KEY_FILE is empty")
		}
	}
	if err := cache.CheckKeys(options.SigningKey, options.TrustedKeys); err != nil {
		return diag.Usagef("remote cache: %v", err)
	}
	return nil
}

// ForFolder resolves the options with the manifest in or above dir, if there is one.
func ForFolder(dir string) (cache.Options, error) {
	path, err := manifest.Find(dir)
	if err != nil {
		return Resolve(manifest.Cache{})
	}
	project, err := manifest.Load(path, manifest.Options{})
	if err != nil {
		return cache.Options{}, err
	}
	return Resolve(project.Cache)
}
