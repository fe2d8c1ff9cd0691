package fatbin

// WithSection appends content to an ELF object and points the section's header
// at it. Nothing else moves, so it needs no objcopy. A source without kernels
// or device variables has no such section, and is left as it is.
func WithSection(object []byte, section string, content []byte) ([]byte, error) {
	if old, err := Section(object, section); err != nil || old == nil {
		return object, err
	}
	header, err := SectionHeaderPosition(object, section)
	if err != nil {
		return nil, err
	}
	align := max(1, le.Uint64(object[header+alignField:]))
	start := (uint64(len(object)) + align - 1) / align * align
	le.PutUint64(object[header+offsetField:], start)
	le.PutUint64(object[header+sizeField:], uint64(len(content)))
	return append(append(object, make([]byte, start-uint64(len(object)))...), content...), nil
}
