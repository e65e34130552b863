"""Messages generated from proto/opwell/v1/opwell.proto by scripts/generate-python.sh."""
