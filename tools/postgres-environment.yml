# The server for the tests of the PostgreSQL catalog.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - postgresql=18.6
