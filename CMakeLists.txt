cmake_minimum_required(VERSION 3.28)
project(calve VERSION 0.2.0 LANGUAGES CXX)

option(CALVE_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(CALVE_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)
set(CALVE_PYTHON "" CACHE FILEPATH "Also build the Python package, with this interpreter")

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Most of a build's time goes into the libraries' headers, so several sources are compiled as one. No two files
# of a target may give one name to different things, even in their unnamed namespaces.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
# GCC takes such sources for headers, and after inlining more it sees a bad free in std::vector.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage;-Wno-free-nonheap-object>")

# Designated initialisers leave out the members that keep their defaults.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow=local -Wno-missing-field-initializers)
if(CALVE_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

include(cmake/dependencies.cmake)
add_subdirectory(src)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()
if(CALVE_PYTHON)
  include(cmake/python.cmake)
endif()
if(CALVE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
