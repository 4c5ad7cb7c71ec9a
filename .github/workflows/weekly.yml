# Nothing is pinned or cached, so a new release of a dependency fails here before it fails for a user.
name: Newest releases

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tox:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.x"
      - run: .ci/run
      - if: ${{ !cancelled() }}
        run: .venv/bin/tox -e corpus,matrix

  servers:
    runs-on: ubuntu-latest # its image has PostgreSQL
    timeout-minutes: 20
    env:
      CI: "true"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install tox tox-uv
      - run: tox -e servers
