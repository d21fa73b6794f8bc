version: "2"
run:
  build-tags: [e2e, scale, bench]
linters:
  default: standard
  enable: [errorlint, forbidigo, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    forbidigo:
      forbid:
        - pattern: ^synctest\.Test$
          msg: use testenv.FakeClock, which does not crash the race detector
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
