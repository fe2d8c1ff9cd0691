package manifest

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

func compiledSchema(t *testing.T) *jsonschema.Schema {
	data, err := Schema()
	require.NoError(t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("schema.json", document))
	schema, err := compiler.Compile("schema.json")
	require.NoError(t, err)
	return schema
}

func validate(t *testing.T, schema *jsonschema.Schema, text string) error {
	var value map[string]any
	_, err := toml.Decode(text, &value)
	require.NoError(t, err, text)
	return schema.Validate(value)
}

// walkKeys visits each key of the grammar with a dotted path that leads to it.
func walkKeys(k *key, path []string, above []*key, visit func(path []string, above []*key)) {
	above = append(above[:len(above):len(above)], k)
	visit(path, above)
	if strings.Count(strings.Join(path, "."), "when") > 1 {
		return
	}
	for _, f := range k.fields {
		walkKeys(f, append(path[:len(path):len(path)], f.name), above, visit)
	}
	if k.each != nil {
		walkKeys(k.each, append(path[:len(path):len(path)], "gfx90a"), above, visit)
	}
}

func TestCommittedSchemaIsCurrent(t *testing.T) {
	want, err := Schema()
	require.NoError(t, err)
	got, err := os.ReadFile("../docs/hipbuild.schema.json")
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got), "run: go run ./cmd/hipbuild schema > docs/hipbuild.schema.json")
}

func TestSchemaAndLoaderAgreeOnEveryKeyAndType(t *testing.T) {
	schema, accepted, refused := compiledSchema(t), 0, 0
	walkKeys(grammar(), nil, nil, func(path []string, above []*key) {
		if len(path) == 0 {
			return
		}
		var needed string
		for i, table := range above[:len(path)] {
			for _, f := range table.fields {
				if f.required && f != above[i+1] {
					needed += strings.Join(append(path[:i:i], f.name), ".") + ` = "static"` + "\n"
				}
			}
		}
		for _, value := range []string{`"${option:x}"`, `["a"]`, `[1]`, `[[]]`, `true`, `3`, `0`, `1.5`, `{}`, `{nonsense = {nonsense = 1}}`} {
			text := needed + strings.Join(path, ".") + " = " + value
			if last := above[len(path)]; last.shape == choice && value == "true" {
				continue // whether it is among the choices is checked after the shape
			}
			doc, err := tomldoc.Parse(FileName, []byte(text), grammar().isPath)
			require.NoError(t, err)
			r := reader{file: &file{Document: doc}, keys: map[*tomldoc.Node]*key{}, grammar: above[0]}
			r.checkShape(doc.Root, r.grammar, "")
			verdict := validate(t, schema, text)
			assert.Equal(t, r.err == nil, verdict == nil, "%s\nloader: %v\nschema: %v", text, r.err, verdict)
			if verdict == nil {
				accepted++
			} else {
				refused++
			}
		}
	})
	assert.Greater(t, min(accepted, refused), 200)
}

func TestManualNamesEveryKeyAndItsExamplesLoad(t *testing.T) {
	data, err := os.ReadFile("../docs/manifest.md")
	require.NoError(t, err)
	manual := string(data)
	walkKeys(grammar(), nil, nil, func(_ []string, above []*key) {
		if name := above[len(above)-1].name; name != "" {
			assert.True(t, regexp.MustCompile("[`\\[.]"+name+"[`\\].]").MatchString(manual), "the manual lacks %q", name)
		}
	})
	cmakePage, err := os.ReadFile("../docs/cmake.md")
	require.NoError(t, err)
	schema, dir := compiledSchema(t), sampleTree(t)
	examples := regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(manual+string(cmakePage), -1)
	require.NotEmpty(t, examples)
	for _, example := range append(examples, []string{"", sample(t)}) {
		mustLoad(t, dir, example[1])
		assert.NoError(t, validate(t, schema, example[1]))
	}
}
