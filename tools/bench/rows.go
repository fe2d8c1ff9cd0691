package main

import (
	"cmp"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"
)

// settle is how long hipbuild distrusts a new file's stat.
const settle = 2100 * time.Millisecond

func (b *bench) rdc() {
	wrapperJobs := tool{name: "wrapper-jobs", option: fmt.Sprint("APP_LINK_OPTIONS=-Wl,--wrapper-jobs=", b.jobs)}
	all := b.enter(modestProject(18, "amd"), withManifest, withLaunch, wrapperJobs, ccache, sccache, plain)
	defer stopAll(all)
	b.row("Cold, 18 RDC sources in an archive", all, (*contender).cold, b.runs)
	b.row("Edit host code in one of them", all, (*contender).editHost, b.runs)
	time.Sleep(settle)
	launchers := slices.DeleteFunc(slices.Clone(all), func(c *contender) bool { return !c.launch && c.launcher != "ccache" })
	if len(launchers) > 1 {
		b.row("All 18 from the launcher's cache", launchers, (*contender).recompileFromCache, 15*b.runs)
	}
	b.row("Add a fourth arch", all, (*contender).addArch, b.runs)
}

func (b *bench) rocprim() {
	all := b.enter(sortProject(), withManifest, plain, ccache, sccache)
	defer stopAll(all)
	b.row("Cold, one source with two rocPRIM sorts", all, (*contender).cold, b.runs)
	b.row("Edit host code in it", all, (*contender).editHost, b.runs)
}

func (b *bench) checkout() {
	if b.plainOnly {
		return
	}
	all := b.enter(modestProject(6, "amd"), withManifest, ccache, sccache)
	defer stopAll(all)
	for _, c := range all {
		c.cold()
	}
	b.row("Fresh checkout of 6 sources, warm cache, configure included", all, (*contender).freshCheckout, b.runs)
}

func (b *bench) nvidia() {
	threads := tool{name: "nvcc --threads", flags: []string{fmt.Sprint("HIPFLAGS=--threads ", b.jobs)}}
	all := b.enter(modestProject(18, "nvidia"), withManifest, plain, threads)
	defer stopAll(all)
	b.row("Cold, the 18 sources for two NVIDIA archs", all, (*contender).cold, b.runs)
	b.row("Edit host code in one of them", all, (*contender).editHost, 3*b.runs)

	all = b.enter(unrolledProject(), withManifest, plain, threads)
	defer stopAll(all)
	b.row("Cold, one source with five unrolled kernels, NVIDIA", all, (*contender).cold, b.runs)
	b.row("Edit host code in it", all, (*contender).editHost, b.runs)
}

func (b *bench) noop() {
	all := b.enter(wideProject(2000), withManifest, plain)
	for _, c := range all {
		c.cold()
		time.Sleep(settle)
		c.build()
	}
	b.row("No-op, 2,000 sources", all, func(c *contender) time.Duration { return c.build() }, 7*b.runs)
}

type result struct {
	*contender
	times []time.Duration
}

func (r *result) median() time.Duration { return slices.Sorted(slices.Values(r.times))[len(r.times)/2] }

func (r *result) String() string { return r.name + " " + seconds(r.median()) }

func seconds(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

// row measures in rounds, so that a drift in the machine's speed reaches all alike.
func (b *bench) row(name string, all []*contender, work func(*contender) time.Duration, runs int) {
	measure := func(r *result) {
		r.times = append(r.times, work(r.contender))
		log.Printf("%s: %s: %s", name, r.name, seconds(r.times[len(r.times)-1]))
	}
	if b.against != "" {
		for pair := range slices.Chunk(all, 2) {
			rowOfTwoBuilds(name, &result{contender: pair[0]}, &result{contender: pair[1]}, measure, runs)
		}
		return
	}
	var ours, peers []*result
	for _, c := range all {
		r := &result{contender: c}
		if measure(r); c.manifest || c.launch {
			ours = append(ours, r)
		} else {
			peers = append(peers, r)
		}
	}
	byTime := func(a, b *result) int { return cmp.Compare(a.median(), b.median()) }
	slices.SortFunc(peers, byTime)
	for range runs - 1 {
		for _, r := range append(slices.Clone(ours), peers[0]) {
			measure(r)
		}
	}
	slices.SortFunc(peers, byTime)
	var others []string
	for _, r := range peers[1:] {
		others = append(others, r.String())
	}
	cells := []string{name, peers[0].String(), strings.Join(others, ", "), "", "", "", ""}
	for _, r := range ours {
		at := map[bool]int{true: 3, false: 5}[r.manifest]
		cells[at], cells[at+1] = seconds(r.median()), fmt.Sprintf("%.2fx", peers[0].median().Seconds()/r.median().Seconds())
	}
	fmt.Println("| " + strings.Join(cells, " | ") + " |")
}

// rowOfTwoBuilds lets the two take turns at going first.
func rowOfTwoBuilds(name string, other, this *result, measure func(*result), runs int) {
	order := []*result{other, this}
	for range runs {
		measure(order[0])
		measure(order[1])
		slices.Reverse(order)
	}
	cell := func(r *result) string {
		return fmt.Sprintf("%s (%s to %s)", seconds(r.median()), seconds(slices.Min(r.times)), seconds(slices.Max(r.times)))
	}
	fmt.Printf("| %s | %s | %s | %s | %.2fx |\n", name, this.name, cell(other), cell(this), other.median().Seconds()/this.median().Seconds())
}
