# A tag such as v0.2.0 builds every package and attaches them to a draft release. A run by hand only builds them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  HOMEPAGE: ${{ github.server_url }}/${{ github.repository }}
  DOWNLOAD_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install Rust
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install --profile minimal --no-self-update "$version"
          rustup default "$version"
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - if: runner.os == 'Linux' && runner.arch == 'X64'
        run: sudo apt-get update && sudo apt-get install -y valgrind
      - run: packaging/release.sh dist
      - name: Run the quick start from the archive
        run: |
          tar -xzf dist/*.tar.gz --strip-components=1 -C "$RUNNER_TEMP"
          cd "$RUNNER_TEMP/share/doc/clotho"
          "$RUNNER_TEMP/bin/clotho" --mcp-config examples/quickstart.json call files.list_directory | grep README.md
          "$RUNNER_TEMP/bin/clotho" stop
      - uses: actions/upload-artifact@v4
        with:
          name: platform-${{ matrix.runner }}
          path: |
            dist/*.tar.gz
            dist/*.whl
            dist/*.deb

  combine:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          pattern: platform-*
          merge-multiple: true
          path: dist
      - run: packaging/release.sh --combine dist
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist
      - name: Make a draft release
        if: github.event_name == 'push'
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes
