name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    # .ci/run installs Debian's packages as root. The agent's tests make network namespaces.
    container:
      image: python:3.11-bookworm
      options: --privileged --init
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - run: .ci/run
