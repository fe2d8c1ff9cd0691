package runner

// After returns a as if made by what made source, so that the graph keeps its
// edge across work that is done outside any action.
func (a Artifact) After(source Artifact) Artifact {
	a.producer = source.producer
	return a
}
