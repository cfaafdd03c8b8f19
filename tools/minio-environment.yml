# The S3 server of the tests and benchmarks.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - minio-server=2025.01.20
