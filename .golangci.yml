version: "2"

run:
  timeout: 10m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    # Imports run one way: a layer uses only those below it. docs/architecture.md draws them.
    depguard:
      rules:
        app:
          list-mode: lax
          files: ["${config-path}/internal/app/**", "!$test"]
          deny: &project [{pkg: github.com/hipbuild/hipbuild/, desc: it lies in a higher layer}]
          allow:
            - github.com/hipbuild/hipbuild/internal/app
            - github.com/hipbuild/hipbuild/probe
            - github.com/hipbuild/hipbuild/cmake
            - github.com/hipbuild/hipbuild/internal/show
            - github.com/hipbuild/hipbuild/internal/compiler
            - github.com/hipbuild/hipbuild/internal/engine
            - github.com/hipbuild/hipbuild/internal/binfmt
            - github.com/hipbuild/hipbuild/gpu
            - github.com/hipbuild/hipbuild/manifest
            - github.com/hipbuild/hipbuild/planner
            - github.com/hipbuild/hipbuild/presets
            - github.com/hipbuild/hipbuild/internal/sys
            - github.com/hipbuild/hipbuild/cache
        front:
          list-mode: lax
          files: ["${config-path}/probe/**", "${config-path}/cmake/**", "${config-path}/internal/show/**", "!$test"]
          deny: *project
          allow:
            - github.com/hipbuild/hipbuild/probe
            - github.com/hipbuild/hipbuild/cmake
            - github.com/hipbuild/hipbuild/internal/show
            - github.com/hipbuild/hipbuild/internal/compiler
            - github.com/hipbuild/hipbuild/internal/engine
            - github.com/hipbuild/hipbuild/internal/binfmt
            - github.com/hipbuild/hipbuild/gpu
            - github.com/hipbuild/hipbuild/manifest
            - github.com/hipbuild/hipbuild/planner
            - github.com/hipbuild/hipbuild/presets
            - github.com/hipbuild/hipbuild/internal/sys
            - github.com/hipbuild/hipbuild/cache
        compiler:
          list-mode: lax
          files: ["${config-path}/internal/compiler/**", "!$test"]
          deny: *project
          allow:
            - github.com/hipbuild/hipbuild/internal/compiler
            - github.com/hipbuild/hipbuild/internal/engine
            - github.com/hipbuild/hipbuild/internal/binfmt
            - github.com/hipbuild/hipbuild/gpu
            - github.com/hipbuild/hipbuild/manifest
            - github.com/hipbuild/hipbuild/planner
            - github.com/hipbuild/hipbuild/presets
            - github.com/hipbuild/hipbuild/internal/sys
            - github.com/hipbuild/hipbuild/cache
        engine:
          list-mode: lax
          files: ["${config-path}/internal/engine/**", "!$test"]
          deny: *project
          allow:
            - github.com/hipbuild/hipbuild/internal/engine
            - github.com/hipbuild/hipbuild/internal/sys
            - github.com/hipbuild/hipbuild/cache
        binfmt:
          list-mode: lax
          files: ["${config-path}/internal/binfmt/**", "!$test"]
          deny: *project
          allow:
            - github.com/hipbuild/hipbuild/internal/binfmt
            - github.com/hipbuild/hipbuild/gpu
            - github.com/hipbuild/hipbuild/manifest
            - github.com/hipbuild/hipbuild/planner
            - github.com/hipbuild/hipbuild/presets
            - github.com/hipbuild/hipbuild/internal/sys
            - github.com/hipbuild/hipbuild/cache
        model:
          list-mode: lax
          files: ["${config-path}/gpu/**", "${config-path}/manifest/**", "${config-path}/planner/**", "${config-path}/presets/**", "!$test"]
          deny: *project
          allow:
            - github.com/hipbuild/hipbuild/gpu
            - github.com/hipbuild/hipbuild/manifest
            - github.com/hipbuild/hipbuild/planner
            - github.com/hipbuild/hipbuild/presets
            - github.com/hipbuild/hipbuild/internal/sys
            - github.com/hipbuild/hipbuild/cache
        sys:
          list-mode: lax
          files: ["${config-path}/internal/sys/**", "!$test"]
          deny: *project
          allow:
            - github.com/hipbuild/hipbuild/internal/sys
            - github.com/hipbuild/hipbuild/cache
        cache:
          list-mode: lax
          files: ["${config-path}/cache/**", "!$test"]
          deny: *project
          allow:
            - github.com/hipbuild/hipbuild/cache
    errorlint:
      errorf: false # %v is how a cause is kept out of the chain, and so out of the exit status
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
