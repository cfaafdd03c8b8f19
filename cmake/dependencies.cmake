# environment.yml pins the versions.
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(SQLite3 REQUIRED)
foreach(package Arrow ArrowCompute Parquet simdjson nlohmann_json roaring absl CLI11 yaml-cpp zstd Snappy)
  find_package(${package} CONFIG REQUIRED)
endforeach()
# Used as a header, with XXH_INLINE_ALL.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(ORC_LIBRARY orc REQUIRED)
find_library(CURL_LIBRARY curl REQUIRED)
