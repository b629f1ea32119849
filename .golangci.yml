version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        pure-rules:
          files: ["**/internal/mailbox/*.go", "**/internal/lane/*.go", "**/internal/filter/*.go", "**/internal/exchange/*.go", "!$test"]
          deny:
            - { pkg: os, desc: the rules do no I/O }
            - { pkg: sync, desc: the rules take no locks }
            - { pkg: context, desc: the rules never wait }
            - { pkg: github.com/cubbymq/cubby/internal/store, desc: the rules do no I/O }
        front-ends:
          files: ["**/internal/frontend/**", "!$test"]
          deny:
            - { pkg: github.com/cubbymq/cubby/internal/shard, desc: front ends call the broker }
            - { pkg: github.com/cubbymq/cubby/internal/credit, desc: front ends call the broker }
            - { pkg: github.com/cubbymq/cubby/internal/store, desc: front ends call the broker }
        stores:
          files: ["**/internal/store/**"]
          deny:
            - { pkg: github.com/cubbymq/cubby/internal/mailbox, desc: a store knows nothing of mailboxes }
    misspell:
      ignore-rules: [mosquitto]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
