package files

import (
	"cmp"
	"slices"
)

// Searches are paths, sorted by what the view says of them so that they can be checked often.
type Searches struct {
	view    *View
	present []*node
	// absent is by the nearest folder that exists. There are thousands of names in a few
	// folders, so an unchanged folder answers for its names.
	absent map[string][]string
}

// Searches holds until the view's Generation changes.
func (v *View) Searches(paths []string) *Searches {
	p := &Searches{view: v, absent: map[string][]string{}}
	for _, path := range paths {
		if n := v.node(cmp.Or(v.missingFolder(path), path)); n.stat.exists() {
			p.present = append(p.present, n)
		} else {
			dir := parentOf(n.path)
			p.absent[dir] = append(p.absent[dir], path)
		}
	}
	return p
}

// FirstChanged returns one of the paths that may, at some time since the moment,
// have existed or not against what Exists says of it; or "".
func (p *Searches) FirstChanged(since Moment) string {
	for _, n := range p.present {
		isNew := n.stat.kind() != kindFolder && !n.seenAt.Before(since.local) && !since.isAfterChangeOf(n.stat)
		if isNew || !statOf(n.path).exists() {
			return n.path
		}
	}
	for dir, paths := range p.absent {
		if folder := statOf(dir); folder.exists() && folder.settledAt(p.view.opened) {
			continue
		}
		if at := slices.IndexFunc(paths, func(path string) bool { return statOf(path).exists() }); at >= 0 {
			return paths[at]
		}
	}
	return ""
}
