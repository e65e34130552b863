version: v2
modules:
  - path: .
    # Their names are other projects'.
    excludes: [grpc, inference]
lint:
  use: [STANDARD]
  except: [SERVICE_SUFFIX]
breaking:
  use: [FILE]
