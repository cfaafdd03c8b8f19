# calve_module(NAME USES modules… LIBRARIES targets…): the static library of one folder.
# tests/python/test_module_order.py holds the includes to these lists.
function(calve_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_library(calve_${name} STATIC ${sources})
  list(TRANSFORM module_USES PREPEND calve_)
  target_link_libraries(calve_${name} PUBLIC ${module_USES} ${module_LIBRARIES})
  target_include_directories(calve_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
endfunction()

calve_module(base LIBRARIES Threads::Threads ${DEFLATE_LIBRARY} zstd::libzstd_shared Snappy::snappy ${CURL_LIBRARY}
                            yaml-cpp::yaml-cpp)
calve_module(model USES base LIBRARIES roaring::roaring ${UTF8PROC_LIBRARY})
target_link_libraries(calve_model PRIVATE simdjson::simdjson ${RE2_LIBRARY} ${CRYPTO_LIBRARY} ${ICU_LIBRARY})
calve_module(codec USES model LIBRARIES nlohmann_json::nlohmann_json simdjson::simdjson)
calve_module(storage USES base)
target_link_libraries(calve_storage PRIVATE ${AWS_LIBRARIES} ${AZURE_LIBRARIES} $<LINK_ONLY:Arrow::arrow_shared>)
calve_module(catalog USES codec storage LIBRARIES SQLite3::SQLite3 ${PQ_LIBRARY} ${THRIFT_LIBRARY})
target_link_libraries(calve_catalog PRIVATE ${CRYPTO_LIBRARY})
calve_module(plan USES codec storage)
calve_module(commit USES plan catalog)
# The simulator has the linker replace functions of these, which works only between object files.
set_target_properties(calve_base PROPERTIES UNITY_BUILD OFF)
set_source_files_properties(commit/checks.cc commit/check_table.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
calve_module(columns USES model LIBRARIES Arrow::arrow_shared ArrowCompute::arrow_compute_shared absl::flat_hash_map)
target_link_libraries(calve_columns PRIVATE simdjson::simdjson)
calve_module(formats USES columns codec storage LIBRARIES Parquet::parquet_shared ${ORC_LIBRARY} ${THRIFT_LIBRARY})
calve_module(data USES formats commit)
calve_module(input USES formats)
target_link_libraries(calve_input PRIVATE ${ICONV_LIBRARY} ${RE2_LIBRARY} protobuf::libprotobuf)
# Protobuf's headers bring in Abseil's hash map, so the header that fixes its layout must come before them.
if(CMAKE_CXX_FLAGS_RELEASE MATCHES "sanitize=address")
  target_compile_options(calve_input PRIVATE --include=${CMAKE_CURRENT_SOURCE_DIR}/columns/hash_map.h)
endif()
calve_module(maintain USES data)
calve_module(upsert USES maintain)
calve_module(table USES upsert input)
calve_module(source USES input LIBRARIES ${RDKAFKA_LIBRARY})
target_link_libraries(calve_source PRIVATE ${MARIADB_LIBRARY} ${PQ_LIBRARY} ${CRYPTO_LIBRARY} ${CMAKE_DL_LIBS}
                                           SQLite3::SQLite3)
calve_module(pipeline USES table source LIBRARIES ${PROMETHEUS_LIBRARY})
# The status page is a part of the library.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pipeline/status/status.html)
file(READ pipeline/status/status.html status_html)
file(CONFIGURE OUTPUT embedded/status_html.h @ONLY CONTENT
     "#pragma once\n#include <string_view>\ninline constexpr std::string_view status_html = R\"html(@status_html@)html\";\n")
target_include_directories(calve_pipeline SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
# The HTTP library is configured by macros, and takes long to optimise for no gain.
set_source_files_properties(pipeline/status/page_server.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)

# The public library. It exports only what include/calve/ declares.
file(GLOB api_sources CONFIGURE_DEPENDS api/*.cc)
add_library(calve SHARED ${api_sources})
add_library(calve::calve ALIAS calve)
target_link_libraries(calve PRIVATE calve_pipeline)
# Each library that it lists slows the search for every symbol when a program starts.
target_link_options(calve PRIVATE LINKER:--as-needed)
# GNU ld looks for a library's own dependencies, and this one lies in a folder of its own.
cmake_path(GET MARIADB_LIBRARY PARENT_PATH mariadb_folder)
target_link_options(calve INTERFACE $<BUILD_INTERFACE:-Wl,-rpath-link=${mariadb_folder}>)
target_compile_features(calve INTERFACE cxx_std_20)
target_include_directories(calve PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_source_files_properties(base/version.cc PROPERTIES COMPILE_DEFINITIONS CALVE_VERSION="${PROJECT_VERSION}")

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(calve_cli ${cli_sources})
set_target_properties(calve_cli PROPERTIES OUTPUT_NAME calve)
target_link_libraries(calve_cli PRIVATE calve CLI11::CLI11 nlohmann_json::nlohmann_json)
target_include_directories(calve_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# Parsing arguments takes no time, and optimising the parser takes a minute.
set_source_files_properties(cli/main.cc cli/json.cc PROPERTIES COMPILE_OPTIONS -O0)
