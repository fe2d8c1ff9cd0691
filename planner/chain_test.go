package planner_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/planner"
)

// Memory stands in for time, since it does not depend on the machine's load.
func TestAChainOfDependenciesPlansInLinearTime(t *testing.T) {
	for _, keys := range [][]string{{"static"}, {"static", "rdc = true"}, {"headers"}} {
		cost := func(n int) float64 {
			var tables strings.Builder
			tables.WriteString(target("t0", "executable", `deps = ["t1"]`))
			for i := 1; i < n; i++ {
				tables.WriteString(target(fmt.Sprint("t", i), keys[0], append([]string{fmt.Sprintf(`deps = ["t%d"]`, i+1)}, keys[1:]...)...))
			}
			r := request(t, tables.String()+target(fmt.Sprint("t", n), "headers", `public-defines = ["DEEP"]`))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			plan, err := planner.New(r)
			runtime.ReadMemStats(&after)
			require.NoError(t, err)
			assert.Contains(t, plan.Targets[len(plan.Targets)-1].Settings[planner.HIP].Defines, "DEEP")
			return float64(after.TotalAlloc - before.TotalAlloc)
		}
		assert.Less(t, cost(800)/cost(200), 6.0, keys)
	}
}
