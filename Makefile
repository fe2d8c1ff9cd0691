PREFIX ?= $(HOME)/.local
TOOLCHAINS := $(or $(XDG_DATA_HOME),$(HOME)/.local/share)/hipbuild/toolchains

export CGO_ENABLED := 0
# Last, so that the system's own programs win.
export PATH := $(PATH):$(TOOLCHAINS)/tools/bin:$(TOOLCHAINS)/go/bin
# Through env, since make looks for a simple command on the PATH that it started with.
GO := env go
# So that --version names the commit, whatever GOFLAGS says.
STAMP = $(if $(shell git rev-parse HEAD 2>/dev/null),-buildvcs=true)

.PHONY: build install setup demo test lint bench dist clean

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

# -count=1, as Go's test cache does not see the compilers that tests run.
test: setup
	$(GO) test -count=1 -timeout 45m ./...

lint: setup
	$(GO) vet ./...
	"$(TOOLCHAINS)/tools/bin/golangci-lint" run

bench: setup
	$(GO) run ./tools/bench

dist:
	scripts/dist.sh amd64 arm64

clean:
	rm -rf bin dist examples/*/build
