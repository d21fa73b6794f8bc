version: "2"
run:
  build-tags: [e2e, scale, bench]
linters:
  default: standard
  enable: [errorlint, misspell, nolintlint, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
