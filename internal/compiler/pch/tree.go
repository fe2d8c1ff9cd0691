package pch

// Costs are in hundredths of the time to parse a minimal HIP source. They need
// only be about right: they decide speed, never the code.
const (
	wrapperCost    = 60
	hipRuntimeCost = 40
	standardCost   = 10
)

// Costs are those of one compiler's precompiled files.
type Costs struct {
	Load int
	// BuildPercent is the cost of writing a file, against parsing its headers.
	BuildPercent int
	// PaysBlind is whether a file is worth making for a source whose peers are unknown.
	PaysBlind bool
}

// node is a run of headers. The tree of all runs shows which are shared widely enough to precompile.
type node struct {
	Costs
	cost     int // of parsing the run
	sources  int // whose prefix ends here
	children map[string]*node
	built    bool
	totals   map[int]int // what total returned
}

func newTree(costs Costs, wrapped bool) *node {
	if wrapped {
		return &node{Costs: costs, cost: wrapperCost}
	}
	return &node{Costs: costs}
}

func (n *node) add(headers []string) {
	for _, name := range headers {
		if n.children[name] == nil {
			cost := standardCost
			if name == hipRuntime {
				cost = hipRuntimeCost
			}
			if n.children == nil {
				n.children = map[string]*node{}
			}
			n.children[name] = &node{Costs: n.Costs, cost: n.cost + cost}
		}
		n = n.children[name]
	}
	n.sources++
}

// total is the least cost of the sources at and below n, if a run that costs
// ready is precompiled above it and n itself is not.
func (n *node) total(ready int) int {
	if known, ok := n.totals[ready]; ok {
		return known
	}
	sum := n.sources * (n.cost - ready)
	if ready > 0 {
		sum += n.sources * n.Load
	}
	for _, child := range n.children {
		sum += min(child.total(ready), child.totalIfBuilt())
	}
	if n.totals == nil {
		n.totals = map[int]int{}
	}
	n.totals[ready] = sum
	return sum
}

func (n *node) totalIfBuilt() int { return n.cost*n.BuildPercent/100 + n.Load + n.total(n.cost) }

// decide marks the runs to precompile.
func (n *node) decide(ready int) {
	if n.built = n.cost > 0 && n.totalIfBuilt() < n.total(ready); n.built {
		ready = n.cost
	}
	for _, child := range n.children {
		child.decide(ready)
	}
}

// longestBuilt returns how many of the headers the longest precompiled run covers.
func (n *node) longestBuilt(headers []string) (length int, found bool) {
	for i := 0; n != nil; i++ {
		if n.built {
			length, found = i, true
		}
		if i == len(headers) {
			break
		}
		n = n.children[headers[i]]
	}
	return length, found
}
