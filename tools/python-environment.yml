# The interpreter for the tests, the benchmarks and the linters.
# Its packages are in python-requirements.txt and spark-requirements.txt.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip=26.2
