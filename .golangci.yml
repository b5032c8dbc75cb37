version: "2"

run:
  timeout: 30m

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exptostd
    - gocheckcompilerdirectives
    - gocritic
    - gocyclo
    - gosec
    - intrange
    - loggercheck
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        protocol-knows-no-kubernetes:
          files: ["**/pkicmp/**"]
          deny:
            - {pkg: k8s.io, desc: pkicmp is usable without Kubernetes}
            - {pkg: sigs.k8s.io, desc: pkicmp is usable without Kubernetes}
        product-ships-no-test-code:
          files: ["!**/e2e/**", "!$test"]
          deny:
            - {pkg: github.com/cmp-issuer/cmp-issuer/e2e, desc: only tests may import e2e}
    gocyclo:
      min-complexity: 25
    gosec:
      excludes:
        - G104 # errcheck's job
        - G304 # reading the file that the user names is the point
    misspell:
      locale: US
      ignore-rules: [cancelled, cancelling, behaviour, judgement, labelled]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      # Tests and build tools start programs, draw seeded random numbers and hold made-up passwords.
      - path: (_test\.go$|^e2e/|^hack/)
        linters: [gosec]
      - path: _test\.go$
        linters: [gocyclo, unparam]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/cmp-issuer/cmp-issuer]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
