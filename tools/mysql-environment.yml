# The server that the tests and benchmarks of the MySQL source start.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mysql-server=9.6
