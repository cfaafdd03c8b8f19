# What building Calve needs. `./run` creates this environment by itself.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=15.3
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - mold=2.40
  - libarrow=25.0
  - libarrow-compute=25.0
  - libparquet=25.0
  - simdjson=4.6
  - nlohmann_json=3.12
  - croaring=4.7
  - libabseil=20260526
  - xxhash=0.8
  - libsqlite=3.54
  - cli11=2.7
  - yaml-cpp=0.8
  - zlib=1.3
  - zstd=1.5
  - snappy=1.2
  - gtest=1.18
