package manifest

import "encoding/json"

type object = map[string]any

// Schema returns the JSON Schema of a manifest, for editors. It knows each key
// and choice in its documented spelling only.
func Schema() ([]byte, error) {
	w := schemaWriter{definitions: object{}, names: map[*key]string{}}
	root := w.describe(grammar(), "")
	root["$schema"] = "http://json-schema.org/draft-07/schema#"
	root["title"] = FileName
	root["definitions"] = w.definitions
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), err
}

type schemaWriter struct {
	definitions object
	names       map[*key]string
}

// refer defines a key once, since `when` tables repeat keys and hold themselves.
func (w schemaWriter) refer(k *key, path string) object {
	if _, known := w.names[k]; !known {
		w.names[k] = path
		w.definitions[path] = w.describe(k, path+".")
	}
	return object{"$ref": "#/definitions/" + w.names[k]}
}

func (w schemaWriter) describe(k *key, prefix string) object {
	scalars := []string{"string", "number", "boolean"}
	fromOption := object{"type": "string", "pattern": `\$\{(option|env):`}
	var s object
	switch k.shape {
	case text, filePath:
		s = object{"type": "string"}
	case number:
		s = object{"anyOf": []object{{"type": "integer", "minimum": 1}, {"type": "string", "pattern": "^[1-9][0-9]*$"}, fromOption}}
	case scalar:
		s = object{"type": []string{"string", "integer"}}
	case boolean:
		s = object{"anyOf": []object{{"type": "boolean"}, fromOption}}
	case choice:
		var choices []any
		for _, c := range k.choices {
			if choices = append(choices, c); c == "true" || c == "false" {
				choices = append(choices, c == "true")
			}
		}
		s = object{"anyOf": []object{{"enum": choices}, fromOption}}
	case values:
		s = object{"type": append([]string{"array"}, scalars...), "items": object{"type": scalars}}
	case option:
		s = object{"type": scalars}
		if k.fields != nil {
			s = object{"anyOf": []object{s, w.table(k, prefix)}}
		}
	case table:
		s = w.table(k, prefix)
	default:
		s = object{"type": []string{"array", "string"}, "items": object{"type": "string"}}
	}
	s["description"] = k.doc
	return s
}

func (w schemaWriter) table(k *key, prefix string) object {
	properties := object{}
	s := object{"type": "object", "properties": properties, "additionalProperties": false}
	var required []string
	for _, f := range k.fields {
		properties[f.name] = w.refer(f, prefix+f.name)
		if f.required {
			required = append(required, f.name)
			s["required"] = required
		}
	}
	if k.each != nil {
		s["additionalProperties"] = w.refer(k.each, prefix+"NAME")
	}
	return s
}
