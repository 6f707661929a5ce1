name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yml

  release:
    needs: checks
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
        with:
          enable-cache: false
      - name: Install
        run: |
          uv venv --python 3.11
          uv pip install --editable . -r requirements-dev.txt
      - name: Compare the tag with the version
        run: test "$(.venv/bin/gembridge --version)" = "gembridge ${GITHUB_REF_NAME#v}"
      - name: Build
        run: .venv/bin/python scripts/package.py dist --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
      # The wheel sits beside the extension's archives, so their names must start with a platform.
      - name: Publish
        run: >-
          gh release create "$GITHUB_REF_NAME" --generate-notes --verify-tag
          dist/darwin.gembridge.tar.gz dist/linux.gembridge.tar.gz dist/win32.gembridge.zip
          dist/*.whl dist/*.mcpb dist/*.tgz dist/install.sh dist/SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
