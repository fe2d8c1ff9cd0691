package cache

import (
	"encoding/json"
	"slices"
	"strconv"
)

// An index is an entry that holds lists of small blobs, newest first, from which
// callers derive the keys of results. Many machines add to one index, so an upload
// merges it with the remote cache's. Its files name each blob once, and its data
// lists their positions.

// maxIndexLists bounds the cost of a miss.
const maxIndexLists = 8

// Lists returns what an index holds, and nothing for any other entry.
func (e Entry) Lists() (lists [][]Blob) {
	var positions [][]int
	if !e.IsIndex || json.Unmarshal(e.Data, &positions) != nil {
		return nil
	}
	byName := map[string]Blob{}
	for _, file := range e.Files {
		byName[file.Name] = file.Blob
	}
	for _, listed := range positions[:min(len(positions), maxIndexLists)] {
		list := make([]Blob, len(listed))
		for i, position := range listed {
			list[i] = byName[strconv.Itoa(position)]
		}
		lists = append(lists, list)
	}
	return lists
}

// AddToIndex puts a list first in the index under key. It can lose a race with
// another process, which costs a miss and no more.
func (c *Cache) AddToIndex(key Key, list []Blob) error {
	known, _ := c.get(key)
	return c.Put(key, newIndex(append([][]Blob{list}, known.Lists()...)))
}

// newIndex drops repeats, and the lists that do not fit.
func newIndex(lists [][]Blob) Entry {
	index := Entry{IsIndex: true}
	positionOf := map[Blob]int{}
	var positions [][]int
	for i, list := range lists {
		if len(positions) == maxIndexLists || hasList(lists[:i], list) {
			continue
		}
		var listed []int
		for _, blob := range list {
			if _, named := positionOf[blob]; !named {
				positionOf[blob] = len(index.Files)
				index.Files = append(index.Files, File{Name: strconv.Itoa(len(index.Files)), Blob: blob})
			}
			listed = append(listed, positionOf[blob])
		}
		positions = append(positions, listed)
	}
	index.Data, _ = json.Marshal(positions)
	return index
}

func hasList(lists [][]Blob, list []Blob) bool {
	return slices.ContainsFunc(lists, func(other []Blob) bool { return slices.Equal(other, list) })
}

// mergeIndexes lets only our first list push one of theirs out, and only if it is fresh or new to them.
func mergeIndexes(ours, theirs Entry, fresh bool) Entry {
	own, others := ours.Lists(), theirs.Lists()
	if len(own) > 0 && (fresh || !hasList(others, own[0])) {
		others = slices.Insert(others, 0, own[0])
	}
	return newIndex(append(others, own...))
}
