# Builds the packages for a version tag, tries each on its own system, and attaches them to a draft release.
# It publishes to no registry. docs/setup.md says which of these systems have been run.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUST: "1.95"

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.platform }}
    strategy:
      fail-fast: false
      matrix:
        include:
          # The old glibc of these images lets the binary run on older distributions.
          - { platform: linux-x64, runner: ubuntu-24.04, image: quay.io/pypa/manylinux_2_28_x86_64 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, image: quay.io/pypa/manylinux_2_28_aarch64 }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: win32-x64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    # A Windows binary that fails its trial is left out, and does not hold back the others.
    continue-on-error: ${{ matrix.platform == 'win32-x64' }}
    container: ${{ matrix.image }}
    env:
      # The first with mkfifoat.
      MACOSX_DEPLOYMENT_TARGET: "13.0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check the tag against the version
        if: github.ref_type == 'tag'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: ${{ env.RUST }}
      - uses: astral-sh/setup-uv@v7
        with:
          enable-cache: false
      - run: uv run --no-project --python 3.13 --with 'maturin<2' "$BASH" scripts/package archive wheel
      - name: Try the wheel
        run: |
          uv venv --no-project --python 3.13 "$RUNNER_TEMP/venv"
          VIRTUAL_ENV=$RUNNER_TEMP/venv packaging/try uvx --python 3.13 --from "$PWD"/target/dist/*.whl haltpoint
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.platform }}
          path: target/dist/*
          if-no-files-found: error

  npm:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v6
        with:
          path: target/dist
          merge-multiple: true
      - run: scripts/package npm vsix
      - name: Try it
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install debugpy
          VIRTUAL_ENV=$RUNNER_TEMP/venv packaging/try npx --yes --package "$PWD"/target/dist/*.tgz haltpoint
      - uses: actions/upload-artifact@v5
        with:
          name: npm
          path: |
            target/dist/*.tgz
            target/dist/*.vsix
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: npm
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          merge-multiple: true
      - run: sha256sum haltpoint-* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes haltpoint-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
