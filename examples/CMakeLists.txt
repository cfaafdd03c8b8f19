foreach(example load_and_scan tour)
  add_executable(example_${example} ${example}.cc)
  target_link_libraries(example_${example} PRIVATE calve::calve)
endforeach()
