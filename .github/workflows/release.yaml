# For a tag such as v1.2.0: builds the wheels and the Debian packages into a draft release, and pushes
# the images to the repository's registry.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the code's version
        run: grep -Fx "__version__ = \"${GITHUB_REF_NAME#v}\"" client/python/opwell/__init__.py

  packages:
    needs: version
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        kind: [wheels, debs]
    steps:
      - uses: actions/checkout@v5
      # The packages are Debian 12's. The wheel's HIP modules are built in chroots, which take privileges.
      - name: Build
        env:
          KIND: ${{ matrix.kind }}
        run: >-
          docker run --rm --privileged --env OPWELL_ALL_GPUS=1 --volume "$PWD:/source"
          docker.io/library/buildpack-deps:bookworm-curl /source/scripts/package.sh "$KIND"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.kind }}
          path: build/packages/*
          if-no-files-found: error

  images:
    needs: version
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        target: [cpu, cuda, rocm]
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
      - name: Build
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$TARGET
          echo "IMAGE=$image" >> "$GITHUB_ENV"
          docker build --file deploy/Dockerfile --target "$TARGET" --tag "$image" .
      - name: Check it on the CPU, with a read-only root
        run: |
          docker run --detach --name daemon --read-only --tmpfs /tmp --tmpfs /run/opwell:uid=10001 \
            "$IMAGE" --device cpu
          docker exec daemon opwell selftest --wait 30
      - name: Push
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker push "$IMAGE"

  release:
    needs: [packages, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "$GITHUB_REF_NAME" ./*
