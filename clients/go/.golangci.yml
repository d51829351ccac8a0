version: "2"

linters:
  default: standard
  enable:
    - errorlint
    - funlen
    - gocritic
    - misspell
    - revive
    - rowserrcheck
    - unconvert
  settings:
    funlen:
      lines: 80
      statements: -1
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
