version: v2
modules:
  - path: .
    # Its names are another project's.
    excludes: [inference]
lint:
  use: [STANDARD]
  except: [SERVICE_SUFFIX]
breaking:
  use: [FILE]
