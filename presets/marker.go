package presets

import (
	"encoding/json"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
)

// digest does not depend on spacing or the order of keys, so an editor may format the file.
func digest(entry object) string {
	var plain object
	data, _ := json.Marshal(entry)
	_ = json.Unmarshal(data, &plain)
	delete(plain, "vendor")
	data, _ = json.Marshal(plain)
	return cache.Sum(data).String()[:16]
}

// isAsWritten tells hipbuild's presets from the user's, who may have copied or edited one with its marker.
func isAsWritten(kind string, raw json.RawMessage) bool {
	var fields object
	var read struct {
		Name, DisplayName, Generator, BinaryDir, ToolchainFile string
		CacheVariables                                         object
		Vendor                                                 map[string]struct {
			Version int
			Digest  string
		}
	}
	if json.Unmarshal(raw, &fields) != nil || json.Unmarshal(raw, &read) != nil || len(read.Vendor) != 1 {
		return false
	}
	if marker := read.Vendor[markerKey]; marker.Version != 1 {
		return marker.Digest == digest(fields)
	}
	// The first marker had no digest. Its presets had one shape, and were named for their tree.
	name := read.Name
	for strings.HasPrefix(name, "hipbuild-") {
		name = strings.TrimPrefix(name, "hipbuild-")
	}
	want := Preset{Name: read.Name, DisplayName: read.DisplayName, Generator: read.Generator}.entries("")[kind]
	if kind == "configurePresets" && strings.HasSuffix(read.BinaryDir, "/cmake/"+name) && len(read.CacheVariables) == 2 {
		want["binaryDir"], want["toolchainFile"], want["cacheVariables"] = read.BinaryDir, read.ToolchainFile, read.CacheVariables
	}
	return (strings.HasPrefix(name, "amd-") || strings.HasPrefix(name, "nvidia-")) && digest(want) == digest(fields)
}
