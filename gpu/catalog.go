package gpu

import (
	_ "embed"
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

//go:embed catalog.csv
var catalogCSV string

// Product is an entry of the catalog.
type Product struct {
	Device
	ID string // the short name, such as "mi210"

	aliases []string
}

// catalog is parsed on first use. A test keeps the embedded file valid.
var catalog = sync.OnceValue(func() []Product {
	products, err := parseCatalog(catalogCSV)
	if err != nil {
		panic("gpu: catalog.csv: " + err.Error())
	}
	return products
})

// The columns of catalog.csv. The last, the source, is for readers.
const (
	columnID = iota
	columnName
	columnArch
	columnComputeUnits
	columnChiplets
	columnIntegrated
	columnAliases
)

func parseCatalog(text string) ([]Product, error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comment = '#'
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	var products []Product
	for _, row := range rows[1:] {
		d := Device{Name: row[columnName], Arch: row[columnArch], Integrated: row[columnIntegrated] == "yes"}
		for column, figure := range map[int]*int{columnComputeUnits: &d.ComputeUnits, columnChiplets: &d.Chiplets} {
			if row[column] == "" {
				continue
			}
			if *figure, err = strconv.Atoi(row[column]); err != nil {
				return nil, fmt.Errorf("%s: %w", row[columnID], err)
			}
		}
		if d, err = Complete(d); err != nil {
			return nil, fmt.Errorf("%s: %w", row[columnID], err)
		}
		products = append(products, Product{Device: d, ID: row[columnID], aliases: strings.Fields(row[columnAliases])})
	}
	return products, nil
}

// Catalog lists the products that can be named, each in its default mode.
func Catalog() []Product { return slices.Clone(catalog()) }

// byKey maps the key of every ID, name and alias to its product.
var byKey = sync.OnceValue(func() map[string]Product {
	index := map[string]Product{}
	for _, product := range catalog() {
		for _, name := range append([]string{product.ID, product.Name}, product.aliases...) {
			index[key(name)] = product
		}
	}
	return index
})

const brandWords = "amd instinct radeon nvidia geforce tesla graphics generation edition accelerator gpu tm"

// packaging matches the words of a driver's product name that tell memory and form factor.
var packaging = lazyregexp.New(`^(\d+gb?|hbm\d*e?|sxm\d*|pcie?|oam)$`)

// words splits a name into lower-case words, without the brands.
func words(name string) []string {
	all := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	return slices.DeleteFunc(all, func(word string) bool { return listed(brandWords, word) })
}

func key(name string) string { return strings.Join(words(name), "") }

// Lookup finds a product by name, whatever its case, punctuation and brand
// words: "mi210", "MI-210", "AMD Instinct MI210" and "NVIDIA A100-SXM4-80GB" all do.
func Lookup(name string) (Device, bool) {
	// Packaging is dropped last word first, so that "H100 PCIe 80GB" stays a PCIe part.
	remaining := words(name)
	for {
		if product, ok := byKey()[strings.Join(remaining, "")]; ok {
			return product.Device, true
		}
		last := len(remaining) - 1
		for last >= 0 && !packaging.MatchString(remaining[last]) {
			last--
		}
		if last < 0 {
			return Device{}, false
		}
		remaining = slices.Delete(remaining, last, last+1)
	}
}

// bareDevice stands for every GPU of a native target: its figures are the
// smallest among the catalog's products that have any.
func bareDevice(t Target) (Device, error) {
	d, err := Complete(Device{Name: t.String(), TargetID: t.String()})
	if err != nil {
		return Device{}, err
	}
	var parts []Device
	for _, product := range catalog() {
		inFamily := t.capability().suffix == "f" && t.loadsOn(product.Target())
		if product.ComputeUnits != 0 && (product.Arch == d.Arch || inFamily) {
			parts = append(parts, product.Device)
		}
	}
	if len(parts) > 0 {
		least := Least(parts[0], parts[1:]...)
		d.ComputeUnits, d.Chiplets = least.ComputeUnits, least.Chiplets
	}
	return d, nil
}

// UsualChiplets infers the compute dies of a device, or of a partition of one,
// from the catalog's products of its arch. It is 0 where they do not tell.
func UsualChiplets(arch string, computeUnits int) int {
	for _, product := range catalog() {
		if product.Arch != arch || product.Chiplets == 0 || product.ComputeUnits == 0 {
			continue
		}
		if product.Chiplets == 1 {
			return 1
		}
		if perDie := product.ComputeUnits / product.Chiplets; computeUnits%perDie == 0 {
			return computeUnits / perDie
		}
	}
	return 0
}
