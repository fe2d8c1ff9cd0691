package gpu

import (
	"slices"
	"strings"
)

// LookupStart finds a product by the start of its name, as a narrow table shows it.
// Where the rest could tell products apart, such as the "Ti" after "RTX 4070", the
// device has only the arch that all of the catalog's candidates share.
func LookupStart(start string) (d Device, isProduct, ok bool) {
	whole, partial := start, ""
	if at := strings.LastIndexAny(start, " -"); at >= 0 {
		whole, partial = start[:at], strings.ToLower(start[at+1:])
	}
	known := words(whole)
	if !strings.ContainsAny(strings.Join(known, ""), "0123456789") {
		return Device{}, false, false // the model number is cut
	}
	var archs []string
	continued := false
	for _, product := range catalog() {
		if name := words(product.Name); len(name) >= len(known) && slices.Equal(name[:len(known)], known) {
			archs = append(archs, product.Arch)
			continued = continued || len(name) > len(known) && strings.HasPrefix(name[len(known)], partial)
		}
	}
	d, ok = Lookup(whole)
	if ok && !continued && partial != "" && isPackagingStart(partial) {
		return d, true, true
	}
	if ok {
		archs = append(archs, d.Arch)
	}
	if slices.Sort(archs); len(slices.Compact(archs)) != 1 {
		return Device{}, false, false
	}
	return Device{Arch: archs[0]}, false, true
}

// isPackagingStart knows the start of a word that names no other product.
func isPackagingStart(partial string) bool {
	return slices.ContainsFunc([]string{"", "b", "gb"}, func(rest string) bool { return packaging.MatchString(partial + rest) }) ||
		len(partial) > 1 && (strings.HasPrefix("generation", partial) || strings.HasPrefix("sxm", partial))
}
