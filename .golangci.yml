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
        # The order of docs/architecture.md. Each rule lists the packages that are above its
        # own, so one that no rule lists is at the bottom.
        below-cli:
          files: ["**/internal/**", "!$test"]
          deny: [{ pkg: github.com/cubbymq/cubby/internal/cli, desc: &down imports point down the list in docs/architecture.md }]
        below-public:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,load}/**"]
          deny:
            - { pkg: github.com/cubbymq/cubby/client, desc: *down }
            - { pkg: github.com/cubbymq/cubby/cubbytest, desc: *down }
            - { pkg: github.com/cubbymq/cubby/mqttack, desc: *down }
            - { pkg: github.com/cubbymq/cubby/internal/load, desc: *down }
        below-server:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,mqtttest}/**"]
          deny: [{ pkg: github.com/cubbymq/cubby/internal/server, desc: *down }]
        below-frontend:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,frontend}/**"]
          deny: [{ pkg: github.com/cubbymq/cubby/internal/frontend, desc: *down }]
        below-backup:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,frontend}/**"]
          deny:
            - { pkg: github.com/cubbymq/cubby/internal/backup, desc: *down }
            - { pkg: github.com/cubbymq/cubby/internal/grpcgate, desc: *down }
        below-broker:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,frontend,backup,grpcgate}/**"]
          deny: [{ pkg: github.com/cubbymq/cubby/internal/broker, desc: *down }]
        below-cluster:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,frontend,backup,grpcgate,broker}/**"]
          deny:
            - { pkg: github.com/cubbymq/cubby/internal/cluster, desc: *down }
            - { pkg: github.com/cubbymq/cubby/internal/access, desc: *down }
        below-shard:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,frontend,backup,grpcgate,broker,cluster,access}/**"]
          deny:
            - { pkg: github.com/cubbymq/cubby/internal/shard, desc: *down }
            - { pkg: github.com/cubbymq/cubby/internal/peer, desc: *down }
        below-credit:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,frontend,backup,grpcgate,broker,cluster,access,shard,peer,store}/**"]
          deny:
            - { pkg: github.com/cubbymq/cubby/internal/credit, desc: *down }
            - { pkg: github.com/cubbymq/cubby/internal/shelf, desc: *down }
            - { pkg: github.com/cubbymq/cubby/internal/store, desc: *down }
        below-lane:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,frontend,backup,grpcgate,broker,cluster,access,shard,peer,credit,shelf,store}/**"]
          deny:
            - { pkg: github.com/cubbymq/cubby/internal/lane, desc: *down }
            - { pkg: github.com/cubbymq/cubby/internal/exchange, desc: *down }
        below-mailbox:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,frontend,backup,grpcgate,broker,cluster,access,shard,peer,credit,shelf,store,lane,exchange}/**"]
          deny: [{ pkg: github.com/cubbymq/cubby/internal/mailbox, desc: *down }]
        below-filter:
          files: ["**/internal/**", "!$test", "!**/internal/{cli,server,frontend,backup,grpcgate,broker,cluster,access,shard,peer,credit,shelf,store,lane,exchange,mailbox}/**"]
          deny: [{ pkg: github.com/cubbymq/cubby/internal/filter, desc: *down }]

        # What the order alone would allow.
        clients:
          files: ["**/client/*.go", "**/mqttack/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/cubbymq/cubby/internal/fault
            - github.com/cubbymq/cubby/internal/grpccodec
            - github.com/cubbymq/cubby/internal/pb/cubbypb
          deny: [{ pkg: github.com/cubbymq/cubby/, desc: a client must not link the broker }]
        cubbytest:
          files: ["**/cubbytest/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/cubbymq/cubby/client
            - github.com/cubbymq/cubby/internal/access
            - github.com/cubbymq/cubby/internal/server
          deny: [{ pkg: github.com/cubbymq/cubby/, desc: users' tests link the server and the client only }]
        front-ends:
          files: ["**/internal/frontend/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/cubbymq/cubby/internal/frontend/httpapi/wire
            - github.com/cubbymq/cubby/internal/frontend/mqtt/packet
          deny:
            - { pkg: github.com/cubbymq/cubby/internal/frontend, desc: &apart no front end imports another }
            - { pkg: github.com/cubbymq/cubby/internal/cluster, desc: &through front ends call the broker }
            - { pkg: github.com/cubbymq/cubby/internal/credit, desc: *through }
            - { pkg: github.com/cubbymq/cubby/internal/peer, desc: *through }
            - { pkg: github.com/cubbymq/cubby/internal/shard, desc: *through }
            - { pkg: github.com/cubbymq/cubby/internal/store, desc: *through }
        http-wire:
          files: ["**/internal/frontend/**", "!$test", "!**/frontend/httpapi/**"]
          deny: [{ pkg: github.com/cubbymq/cubby/internal/frontend/httpapi, desc: *apart }]
        mqtt-packet:
          files: ["**/internal/frontend/**", "!$test", "!**/frontend/mqtt/**"]
          deny: [{ pkg: github.com/cubbymq/cubby/internal/frontend/mqtt, desc: *apart }]
        engines:
          files: ["**/internal/**", "!$test", "!**/internal/server/**"]
          deny:
            - { pkg: github.com/cubbymq/cubby/internal/store/pebblestore, desc: &engine only the server picks an engine }
            - { pkg: github.com/cubbymq/cubby/internal/store/pgstore, desc: *engine }
        stores:
          files: ["**/internal/store/**"]
          deny:
            - { pkg: github.com/cubbymq/cubby/internal/credit, desc: &blind a store knows nothing of mailboxes }
            - { pkg: github.com/cubbymq/cubby/internal/exchange, desc: *blind }
            - { pkg: github.com/cubbymq/cubby/internal/lane, desc: *blind }
            - { pkg: github.com/cubbymq/cubby/internal/mailbox, desc: *blind }
        pure-rules:
          files: ["**/internal/{exchange,filter,lane,mailbox}/*.go", "!$test"]
          deny:
            - { pkg: context, desc: the rules never wait }
            - { pkg: log, desc: the rules do no I/O }
            - { pkg: net, desc: the rules do no I/O }
            - { pkg: os, desc: the rules do no I/O }
            - { pkg: sync, desc: the rules take no locks }
        examples:
          files: ["**/examples/**", "!$test"]
          deny:
            - { pkg: github.com/cubbymq/cubby/e2e, desc: &public an example uses only what its readers can }
            - { pkg: github.com/cubbymq/cubby/internal, desc: *public }
        test-helpers:
          files: ["**/{client,cmd,internal,mqttack}/**", "!$test", "!**/internal/**test/*.go"]
          deny:
            - { pkg: testing$, desc: &helper test helpers stay out of the binary }
            - { pkg: github.com/cubbymq/cubby/cubbytest, desc: *helper }
            - { pkg: github.com/cubbymq/cubby/e2e, desc: *helper }
            - { pkg: github.com/cubbymq/cubby/internal/certtest, desc: *helper }
            - { pkg: github.com/cubbymq/cubby/internal/mqtttest, desc: *helper }
            - { pkg: github.com/cubbymq/cubby/internal/store/pgstore/pgtest, desc: *helper }
            - { pkg: github.com/cubbymq/cubby/internal/store/storetest, desc: *helper }
            - { pkg: github.com/cubbymq/cubby/internal/waittest, desc: *helper }
    misspell:
      ignore-rules: [mosquitto]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
