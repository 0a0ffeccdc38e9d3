# conda env create -f environment.yml && conda activate poda-nb
name: poda-nb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch>=2.13
  - torchvision>=0.28
  - open-clip-torch>=3.3,<5
  - jupyter-book>=1.0.4,<2
  - pip
  - pip:
      # pyproject.toml lists the rest.
      - --editable .[onnx]
