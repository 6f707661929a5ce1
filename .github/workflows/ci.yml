name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
      - name: Install
        run: |
          uv venv --python 3.11
          uv pip install --editable '.[fleet]' -r requirements-dev.txt
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      - run: ruff check
      - run: ruff format --check
      - run: mypy
      - run: lint-imports
      - name: The reference matches the code
        run: python scripts/reference.py --check
      - name: Every supported platform has wheels
        run: python scripts/platforms.py

  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, python: "3.11"}
          - {os: ubuntu-latest, python: "3.14"}
          - {os: ubuntu-latest, python: "3.15"}
          - {os: macos-latest, python: "3.13"}
          - {os: windows-latest, python: "3.13"}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
          package-manager-cache: false
      - uses: astral-sh/setup-uv@v7
      - name: Choose the Python
        run: uv venv --python "$VERSION"
        env:
          VERSION: ${{ matrix.python }}
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Let the tests of real clients run in a network namespace
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the outside programs, and test
        if: runner.os == 'Linux'
        run: .ci/run
      # Without CI set, a test whose outside program is missing (Postgres, sshd) is skipped instead of failed.
      - name: Test
        if: runner.os != 'Linux'
        run: env -u CI ./test --numprocesses 3 --dist worksteal --ignore tests/server/clients
