# conda env create -f environment.yml && conda activate poda-nb
name: poda-nb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pytorch>=2.14
  - torchvision>=0.29
  - pip
  - pip:
      # pyproject.toml lists the rest.
      - --editable .[onnx]
