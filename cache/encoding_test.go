package cache_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/hipbuild/hipbuild/cache"
)

// The part of the Remote Execution API that entries use, or that servers add.
const actionResultSchema = `name: "reapi" syntax: "proto3"
message_type { name: "ActionResult"
  field { name: "output_files" number: 2 type_name: ".OutputFile" label: LABEL_REPEATED }
  field { name: "stdout_raw" number: 5 type: TYPE_BYTES }
  field { name: "execution_metadata" number: 9 type_name: ".Metadata" } }
message_type { name: "OutputFile"
  field { name: "path" number: 1 type: TYPE_STRING }
  field { name: "digest" number: 2 type_name: ".Digest" }
  field { name: "is_executable" number: 4 type: TYPE_BOOL } }
message_type { name: "Digest"
  field { name: "hash" number: 1 type: TYPE_STRING }
  field { name: "size_bytes" number: 2 type: TYPE_INT64 } }
message_type { name: "Metadata" field { name: "worker" number: 1 type: TYPE_STRING } }`

func sampleEntry() cache.Entry {
	return cache.Entry{Data: []byte("data\xff"), Files: []cache.File{
		{Name: "bin/md", Blob: cache.Blob{Digest: cache.Sum([]byte("abc")), Size: 3}, Executable: true},
		{Name: "empty", Blob: cache.Blob{Digest: cache.Sum(nil)}},
	}}
}

// A validating server parses an entry, adds who sent it, and writes it anew.
func TestAnEntryIsAnActionResultAndSurvivesAServersRewriting(t *testing.T) {
	var schema descriptorpb.FileDescriptorProto
	require.NoError(t, prototext.Unmarshal([]byte(actionResultSchema), &schema))
	file, err := protodesc.NewFile(&schema, nil)
	require.NoError(t, err)
	kind := file.Messages().ByName("ActionResult")

	result := dynamicpb.NewMessage(kind)
	require.NoError(t, proto.Unmarshal(cache.EncodeEntry(keyOf("a"), sampleEntry()), result))
	files := proto.CloneOf(result)
	files.Clear(kind.Fields().ByName("stdout_raw"))
	assert.JSONEq(t, `{"outputFiles": [
		{"path": "bin/md", "isExecutable": true, "digest": {"hash": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad", "sizeBytes": "3"}},
		{"path": "empty", "digest": {"hash": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}}]}`, protojson.Format(files))

	metadata := dynamicpb.NewMessage(kind)
	require.NoError(t, prototext.Unmarshal([]byte(`execution_metadata { worker: "somewhere" }`), metadata))
	proto.Merge(result, metadata)
	rewritten, err := proto.Marshal(result)
	require.NoError(t, err)
	entry, err := cache.DecodeEntry(keyOf("a"), rewritten)
	require.NoError(t, err)
	assert.Equal(t, sampleEntry(), entry)
}

func TestNoDamageTurnsAnEntryIntoAnother(t *testing.T) {
	encoded := cache.EncodeEntry(keyOf("a"), sampleEntry())
	_, err := cache.DecodeEntry(keyOf("b"), encoded)
	require.Error(t, err, "an entry is bound to its key")
	for i := range encoded {
		_, err := cache.DecodeEntry(keyOf("a"), encoded[:i])
		require.Error(t, err, "cut at %d", i)
		for bit := range 8 {
			damaged := bytes.Clone(encoded)
			damaged[i] ^= 1 << bit
			if entry, err := cache.DecodeEntry(keyOf("a"), damaged); err == nil {
				require.Equal(t, sampleEntry(), entry, "bit %d of byte %d", bit, i)
			}
		}
	}
}

func TestNoEntryNamesAFileOutsideItsFolder(t *testing.T) {
	u := open(t, cache.Options{})
	for _, name := range []string{"../x", "a/../../x", "/x", ""} {
		entry := cache.Entry{Files: []cache.File{{Name: name}}}
		assert.ErrorContains(t, u.Put(keyOf("a"), entry), "outside its folder")
		_, err := cache.DecodeEntry(keyOf("a"), cache.EncodeEntry(keyOf("a"), entry))
		assert.ErrorContains(t, err, "outside its folder")
	}
}
