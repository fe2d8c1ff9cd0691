PREFIX ?= $(HOME)/.local
TOOLCHAINS := $(or $(XDG_DATA_HOME),$(HOME)/.local/share)/hipbuild/toolchains

export CGO_ENABLED := 0
# Last, so that the system's own programs win.
export PATH := $(PATH):$(TOOLCHAINS)/tools/bin:$(TOOLCHAINS)/go/bin
# Through env, since make looks for a simple command on the PATH that it started with.
GO := env go
# So that --version names the commit, whatever GOFLAGS says.
STAMP = $(if $(shell git rev-parse HEAD 2>/dev/null),-buildvcs=true)

.PHONY: build install setup demo check test race lint logic-version bench dist clean

build:
	$(GO) build $(STAMP) -o bin/hipbuild ./cmd/hipbuild

install: build
	install -D bin/hipbuild "$(DESTDIR)$(PREFIX)/bin/hipbuild"

setup:
	@scripts/setup.sh test

demo:
	@scripts/setup.sh demo
	@$(MAKE) --no-print-directory build
	@scripts/demo.sh bin/hipbuild examples/md

# -short leaves out the tests that run compilers and servers.
check: lint
	$(GO) test -short $$(go list ./... | grep -v /integration)

# -count=1, as Go's test cache does not see the compilers that tests run.
test: setup
	$(GO) test -count=1 -timeout 45m ./...

# The packages that start goroutines, and then real builds by a hipbuild that has the detector.
race: export CGO_ENABLED := 1
race: export GORACE := halt_on_error=1 atexit_sleep_ms=0
race: setup
	$(GO) test -race -short ./cache/... ./internal/engine/... ./internal/sys/... ./internal/show/ui
	$(GO) test -race -count=1 -run '^(TestExampleMD|TestMatrixLaunch)$$/^(clang21)$$' ./integration

# The linter includes go vet.
lint:
	@scripts/setup.sh lint
	"$(TOOLCHAINS)/lint/bin/golangci-lint" run

# After a change to code that makes keys or outputs. With KEEP=1 the number stays, and so do all cached results.
logic-version:
	$(GO) test -count=1 ./internal/sys/logic -run TestVersionStandsForThisCode -update $(if $(KEEP),-keep)

bench: setup
	$(GO) run ./tools/bench $(BENCH)

dist:
	scripts/dist.sh amd64 arm64

clean:
	rm -rf bin dist examples/*/build
