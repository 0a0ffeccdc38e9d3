name: Publish the book

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

# A deployment that has begun is allowed to finish.
concurrency:
  group: pages
  cancel-in-progress: false

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Install the book
        run: python -m pip install --no-cache-dir ".[onnx]"
      - name: Build with simulated scenes
        if: vars.CAMVID_PHOTOGRAPHS != 'true'
        run: poda-nb book
      # Set this repository variable only if you accept CamVid's terms: see book/manual/data.md.
      - name: Build with CamVid's photographs
        if: vars.CAMVID_PHOTOGRAPHS == 'true'
        run: |
          python data_scripts/camvid.py
          poda-nb book --dataset camvid
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v5
