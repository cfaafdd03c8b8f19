# The Python package, as it is shipped, in python/ of the build folder: the module, the program, and private
# copies of the libraries that they need. The Python sources are linked, so an edit needs no build.
set(Python_EXECUTABLE ${CALVE_PYTHON})
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/python/*.cc)
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS PROTECT_STACK NB_DOMAIN calve ${binding_sources})
target_compile_options(nanobind-static-abi3-ps PRIVATE -w)
target_link_libraries(_native PRIVATE calve)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/src)

set(stage ${PROJECT_BINARY_DIR}/python)
file(MAKE_DIRECTORY ${stage}/calve)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python
     ${PROJECT_SOURCE_DIR}/python/*_* ${PROJECT_SOURCE_DIR}/python/calve/*)
list(FILTER entries EXCLUDE REGEX __pycache__)
foreach(entry ${entries})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/${entry} ${stage}/${entry} SYMBOLIC)
endforeach()

add_custom_command(
  OUTPUT ${stage}/calve/_native.abi3.so
  COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/bundle.py $<TARGET_FILE:_native>
          $<TARGET_FILE:calve_cli> ${stage}/calve
  DEPENDS _native calve_cli calve ${PROJECT_SOURCE_DIR}/tools/bundle.py
  COMMENT "Bundling the Python package")
add_custom_target(calve_python ALL DEPENDS ${stage}/calve/_native.abi3.so)

# What the wheel has beside python/calve/.
set(for_the_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(PROGRAMS ${stage}/calve/_native.abi3.so DESTINATION calve ${for_the_wheel})
install(DIRECTORY ${stage}/calve/_bundle DESTINATION calve USE_SOURCE_PERMISSIONS ${for_the_wheel})
install(FILES python/_calve_command.py python/pyspark_calve.py DESTINATION . ${for_the_wheel})
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND [[${Python_EXECUTABLE}]]
                              [[${PROJECT_SOURCE_DIR}/tools/licences.py]] [[$<TARGET_FILE:_native>]]
                              [[$<TARGET_FILE:calve_cli>]] \"\${CMAKE_INSTALL_PREFIX}/calve/_bundle/licenses\")"
        ${for_the_wheel})
