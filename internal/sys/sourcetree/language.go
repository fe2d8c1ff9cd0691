package sourcetree

import "path"

// The languages of sources.
const (
	C   = "c"
	CXX = "c++"
	HIP = "hip"
)

// Language is what a file's name says it is written in, or "" if it is not compiled.
func Language(file string) string {
	switch path.Ext(file) {
	case ".hip", ".cu":
		return HIP
	case ".cc", ".cpp", ".cxx", ".c++", ".C":
		return CXX
	case ".c":
		return C
	}
	return ""
}

// IsHeader reports whether a file's name is that of a header.
func IsHeader(file string) bool {
	switch path.Ext(file) {
	case ".h", ".hh", ".hpp", ".hxx", ".h++", ".H", ".cuh", ".inc", ".inl", ".ipp", ".tpp", ".tcc":
		return true
	}
	return false
}
