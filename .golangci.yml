version: "2"
run:
  build-tags: [e2e, scale, bench]
  timeout: 15m
linters:
  default: standard
  enable: [errorlint, misspell, nolintlint, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
