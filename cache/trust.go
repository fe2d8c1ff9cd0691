package cache

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Keys are Ed25519, written as Nix writes them: NAME:BASE64. The name is for people alone.

const signaturePrefix = "hipbuild signed entry 1\n"

var errNotTrusted = errors.New("an entry is not signed by a trusted key")

// GenerateKey returns a new pair for Options.SigningKey and Options.TrustedKeys.
func GenerateKey(name string) (secret, public string, err error) {
	if name == "" || strings.ContainsFunc(name, func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(`:,;"'\$`, c) }) {
		return "", "", fmt.Errorf("%q cannot name a key; use a word such as ci-1", name)
	}
	publicKey, secretKey, err := ed25519.GenerateKey(nil)
	return name + ":" + base64.StdEncoding.EncodeToString(secretKey), name + ":" + base64.StdEncoding.EncodeToString(publicKey), err
}

// CheckKeys returns the error that Open would, for Options.SigningKey and Options.TrustedKeys.
func CheckKeys(signingKey string, trustedKeys []string) error {
	_, err := newTrust(signingKey, trustedKeys)
	return err
}

// TrustID names the set of keys that these options trust, and is empty if they accept any entry.
func (o Options) TrustID() (string, error) {
	t, err := newTrust(o.SigningKey, o.TrustedKeys)
	return t.id, err
}

func decodeKey(text string) []byte {
	_, encoded, _ := strings.Cut(strings.TrimSpace(text), ":")
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil
	}
	return key
}

// trust says whose entries are accepted. The zero value accepts all.
type trust struct {
	signer  func() ed25519.PrivateKey // lazy, as a hit needs no curve arithmetic
	trusted [][]byte
	id      string // of the set of trusted keys
}

// newTrust quotes no key: one in the wrong place may be a secret.
func newTrust(signingKey string, trustedKeys []string) (t trust, err error) {
	for i, text := range trustedKeys {
		switch key := decodeKey(text); len(key) {
		case ed25519.PublicKeySize:
			t.trusted = append(t.trusted, key)
		case ed25519.PrivateKeySize:
			return t, fmt.Errorf("trusted key %d is a secret key: make a new pair, and name its public half", i+1)
		default:
			return t, fmt.Errorf("trusted key %d is not NAME:BASE64, as `hipbuild cache keygen` prints it", i+1)
		}
	}
	if signingKey != "" {
		key := decodeKey(signingKey)
		if len(key) != ed25519.PrivateKeySize {
			return t, errors.New("the signing key is not the secret that `hipbuild cache keygen` writes")
		}
		// A signer that took anyone's entries would sign what it made of them.
		t.trusted = append(t.trusted, key[ed25519.SeedSize:])
		t.signer = sync.OnceValue(func() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(key[:ed25519.SeedSize]) })
	}
	if slices.SortFunc(t.trusted, bytes.Compare); t.trusted != nil {
		t.trusted = slices.CompactFunc(t.trusted, bytes.Equal)
		t.id = Sum(slices.Concat(t.trusted...)).String()
	}
	return t, nil
}

// localKey gives each set of trusted keys its own entries in the cache folder. Those
// of another set may have been fetched from anyone, or been made from such entries.
func (t trust) localKey(key Key) Key {
	if t.id == "" {
		return key
	}
	return Key(Sum(append([]byte("trusted "+t.id), key[:]...)))
}

// canWrite is false where an upload could only replace a signed entry by a useless one.
func (t trust) canWrite() bool { return t.id == "" || t.signer != nil }

// signedPart covers the key, each file's name, digest, size and mode, the data and the links.
func signedPart(key Key, entry Entry) []byte {
	return slices.Concat([]byte(signaturePrefix), checksum(key, encodeFiles(entry.Files), entry.Data), encodeLinks(entry))
}

func (t trust) sign(key Key, entry Entry) storedEntry {
	if t.signer == nil {
		return storedEntry{Entry: entry}
	}
	return storedEntry{Entry: entry, signature: ed25519.Sign(t.signer(), signedPart(key, entry))}
}

func (t trust) verify(key Key, e storedEntry) error {
	if t.id == "" {
		return nil
	}
	signed := signedPart(key, e.Entry)
	if !slices.ContainsFunc(t.trusted, func(public []byte) bool { return ed25519.Verify(public, signed, e.signature) }) {
		return errNotTrusted
	}
	return nil
}
