name: oxl
channels:
  - conda-forge
dependencies:
  - python=3.15
  - pip
  - pip:
      - --editable .
