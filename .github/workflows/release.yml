name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

concurrency:
  group: release-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  # With no cache and no right to publish.
  build:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          check-latest: true
          cache: false
      - name: Install what arm64 needs
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
          rustup target add aarch64-unknown-linux-gnu
      - name: Build and check
        run: |
          # The container's user does not own the checkout.
          chown -R "$(id -u)" .
          cargo xtask release --output dist/release \
            --registry "ghcr.io/${GITHUB_REPOSITORY,,}" \
            --download-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist/release
          if-no-files-found: error

  # A job apart, so that running it again pushes the same files.
  publish:
    needs: [ci, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: dist/release
      - name: Build xtask, before there is a login
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          cargo build --locked --bin xtask
      - name: Push the images and charts
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          target/debug/xtask release push dist/release
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
          TAG: ${{ github.ref_name }}
        run: |
          gh release view "$TAG" > /dev/null || gh release create "$TAG" --draft --verify-tag --generate-notes
          if [ "$(gh release view "$TAG" --json isDraft --jq .isDraft)" = true ]; then
            gh release upload "$TAG" --clobber dist/release/*
            gh release edit "$TAG" --draft=false --prerelease="$([[ $TAG == *-* ]] && echo true || echo false)"
          fi
          # A published release is left as it is, and must be this one.
          gh release download "$TAG" --pattern SHA256SUMS --output - | diff dist/release/SHA256SUMS -
