# Builds a tag's wheel, image and chart, and keeps them with the run. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: actions/setup-python@v5
      with:
        python-version: "3.13"
    - name: Check that the tag is the package's version
      run: |
        version=$(python -c 'import tomllib; print(tomllib.load(open("pyproject.toml", "rb"))["project"]["version"])')
        if [ "$GITHUB_REF_NAME" != "v$version" ]; then
          echo "::error::the tag is $GITHUB_REF_NAME, but pyproject.toml has the version $version"
          exit 1
        fi
        echo "VERSION=$version" >> "$GITHUB_ENV"
    - name: Build the wheel
      run: python -m pip wheel --no-deps --wheel-dir dist .
    - name: Build the image, and start it once
      run: |
        docker build --tag "berth-scheduler:$VERSION" .
        docker run --rm --read-only "berth-scheduler:$VERSION" crds | diff - crds/berth.yaml
        docker save --output "dist/berth-scheduler-$VERSION.image.tar" "berth-scheduler:$VERSION"
    - name: Build the chart
      run: helm package manifests/chart --destination dist
    - uses: actions/upload-artifact@v4
      with:
        name: berth-${{ github.ref_name }}
        path: dist
        if-no-files-found: error
