# A tag that begins with v makes a draft release. All logic is in scripts/release, which also runs outside a workflow.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: linux-x86_64, kind: linux, runner: ubuntu-24.04 }
          - { name: linux-arm64, kind: linux, runner: ubuntu-24.04-arm }
          - { name: windows, kind: windows, runner: ubuntu-24.04 }
          - { name: macos, kind: macos, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: scripts/release ${{ matrix.kind }}
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.name }}", path: build/release, if-no-files-found: error }

  build-cuda:
    runs-on: ubuntu-24.04
    container: nvidia/cuda:13.0.2-devel-ubuntu24.04
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates cmake curl git ninja-build rustup
      - run: rustup default stable
      - uses: actions/checkout@v5
      - run: scripts/release linux-cuda
      - uses: actions/upload-artifact@v4
        with: { name: linux-cuda, path: build/release, if-no-files-found: error }

  try-windows:
    needs: build
    runs-on: windows-2025
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: { name: windows, path: archives }
      - run: scripts/release try-windows archives/*-x86_64.zip

  publish:
    if: github.ref_type == 'tag'
    needs: [build, build-cuda, try-windows]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: { path: archives, merge-multiple: true }
      - run: scripts/release publish "$GITHUB_REF_NAME" archives
        env:
          GH_TOKEN: ${{ github.token }}
