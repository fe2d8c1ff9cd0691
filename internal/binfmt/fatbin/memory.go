package fatbin

import "syscall"

// reading is what keeps a gigabyte of device code from costing as much memory.
type reading struct {
	mapping []byte            // the file, if it is mapped
	names   map[string]string // every arch repeats a module's kernel names
}

// releasing says that the images to come lie in a mapping, until done is called.
func (r *reading) releasing(mapping []byte) (done func()) {
	r.mapping = mapping
	return func() { *r = reading{} }
}

// settle shares an image's names with earlier ones, and gives back the pages that were read for it.
func (r *reading) settle(image *Image) {
	if r.mapping == nil {
		return
	}
	if r.names == nil {
		r.names = map[string]string{}
	}
	for i := range image.Kernels {
		kernel := &image.Kernels[i]
		if known, seen := r.names[kernel.Name]; seen {
			kernel.Name = known
		} else {
			r.names[kernel.Name] = kernel.Name
		}
	}
	_ = syscall.Madvise(r.mapping, syscall.MADV_DONTNEED) // they are read again if need be
}
