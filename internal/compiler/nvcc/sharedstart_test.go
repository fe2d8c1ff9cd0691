package nvcc

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/compiler/preamble"
)

func TestSourcesThatReachAHeaderDifferentlyShareItsText(t *testing.T) {
	const runtime, common = "# 0 \"<built-in>\"\n# 1 \"/rt.h\" 1 3\nint rt;\n# 0 \"<command-line>\" 2\n", "# 1 \"common.h\" 1\n\nint common;\n"
	shared := func(text string, step preamble.Step) (start, rest string) {
		out, boundaries := withoutIdleMarkers([]byte(text))
		encoded, _ := json.Marshal(boundaries)
		length := sharedLength(encoded, &preamble.Preamble{Steps: []preamble.Step{step}})
		return string(out[firstLineWidth+1 : length]), string(out[length:])
	}
	direct, rest := shared("# 0 \"a.cu\"\n"+runtime+"# 1 \"a.cu\"\n"+common+"# 2 \"a.cu\" 2\nint a;\n", preamble.Step{Text: "#include \"common.h\"\n"})
	assert.Equal(t, "# 1 \"/rt.h\" 3\nint rt;\n# 2 \"common.h\"\nint common;\n", direct)
	assert.Equal(t, "# 2 \"a.cu\"\nint a;\n", rest)

	throughOwn, rest := shared("# 0 \"b.cu\"\n"+runtime+"# 1 \"b.cu\"\n\n\n# 1 \"b.h\" 1\n   \n"+common+"# 3 \"b.h\" 2\n# 1 \"/map\" 1 3\nint map;\n",
		preamble.Step{Text: "#include <common.h>\n"})
	assert.Equal(t, direct, throughOwn)
	assert.Equal(t, "# 1 \"/map\" 3\nint map;\n", rest)
}

func TestMarkersInARawStringStay(t *testing.T) {
	const literal = "auto text = R\"x()\"\n# 1 \"a\" 1\n\n# 2 \"b\" 2\n)x\";\n"
	out, _ := withoutIdleMarkers([]byte("# 0 \"a.cu\"\n# 1 \"a.cu\"\n" + literal + "# 9 \"idle.h\" 1\n"))
	assert.True(t, strings.HasSuffix(string(out), literal), "%s", out)
}
