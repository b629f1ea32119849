# `make dist` builds a release into dist/, and publishes nothing.
version: 2
project_name: cubby

before:
  hooks: [packaging/licenses.sh .cache/THIRD_PARTY_LICENSES]

builds:
  - main: ./cmd/cubby
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
    # Without cgo the program is static, and one machine builds it for all the others.
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=true]
    # The go command stamps the version from the git tag, as it does for `go install`.
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    files:
      - LICENSE
      - { src: .cache/THIRD_PARTY_LICENSES, strip_parent: true }
      - README.md
      - docs/*
      - packaging/alerts.yml
      - packaging/cubby.env
      - packaging/cubby.service

nfpms:
  - formats: [deb]
    description: Message broker with a durable, ordered mailbox for each conversation
    maintainer: The Cubby authors
    license: Apache-2.0
    section: net
    priority: optional
    dependencies: [systemd]
    recommends: [ca-certificates]
    contents:
      - { src: packaging/cubby.service, dst: /usr/lib/systemd/system/cubby.service, file_info: { mode: 0644 } }
      - { src: packaging/deb/sysusers.conf, dst: /usr/lib/sysusers.d/cubby.conf, file_info: { mode: 0644 } }
      - { src: packaging/deb/tmpfiles.conf, dst: /usr/lib/tmpfiles.d/cubby.conf, file_info: { mode: 0644 } }
      - { src: packaging/cubby.env, dst: /etc/cubby/cubby.env, type: config, file_info: { mode: 0640 } }
      - { src: packaging/alerts.yml, dst: /usr/share/cubby/alerts.yml, file_info: { mode: 0644 } }
      - { src: LICENSE, dst: /usr/share/doc/cubby/copyright, file_info: { mode: 0644 } }
      - { src: .cache/THIRD_PARTY_LICENSES, dst: /usr/share/doc/cubby/THIRD_PARTY_LICENSES, file_info: { mode: 0644 } }
    scripts:
      postinstall: packaging/deb/postinst
      preremove: packaging/deb/prerm
      postremove: packaging/deb/postrm

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  disable: true
