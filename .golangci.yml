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
          files: ["**/pkicmp/**", "**/signer/ca/**", "**/signer/problem/**", "**/signer/transaction/**"]
          deny:
            - {pkg: k8s.io, desc: the protocol is usable without Kubernetes}
            - {pkg: sigs.k8s.io, desc: the protocol is usable without Kubernetes}
            - {pkg: github.com/cmp-issuer/cmp-issuer/apis, desc: the protocol is usable without Kubernetes}
        step-is-pure:
          files: ["**/signer/transaction/**"]
          list-mode: strict
          allow: [bytes, cmp, fmt, slices, time, github.com/cmp-issuer/cmp-issuer/pkicmp, github.com/cmp-issuer/cmp-issuer/signer/problem]
        pkicmp-stands-alone:
          files: ["**/pkicmp/**"]
          deny:
            - {pkg: github.com/cmp-issuer/cmp-issuer/signer, desc: imports run one way}
        policy-reads-no-cluster:
          files: ["**/apis/**", "**/validation/**", "**/signer/policy/**"]
          deny:
            - {pkg: sigs.k8s.io/controller-runtime/pkg/client, desc: these know the types of Kubernetes and no more}
            - {pkg: k8s.io/client-go, desc: these know the types of Kubernetes and no more}
        signer-knows-no-caller:
          files: ["**/apis/**", "**/validation/**", "**/pkicmp/**", "**/signer/**", "!$test"]
          deny:
            - {pkg: github.com/cmp-issuer/cmp-issuer/controllers, desc: imports run one way}
            - {pkg: github.com/cmp-issuer/cmp-issuer/webhooks, desc: imports run one way}
        callers-stand-apart:
          files: ["**/webhooks/**", "**/cmd/kubectl-cmp/**", "!$test"]
          deny:
            - {pkg: github.com/cmp-issuer/cmp-issuer/controllers, desc: what they share with the controller belongs in signer}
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
    modernize:
      disable: [embedlit] # Kubernetes code names its ObjectMeta.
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
      # A test's own t shadows the outer one, which must not be used inside a synctest bubble.
      - path: _test\.go$
        linters: [revive]
        text: parameter 't' seems to be unused

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/cmp-issuer/cmp-issuer]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
