file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(simulate ${sources})
target_include_directories(simulate PRIVATE ..)
if(NOT CALVE_QUICK_BUILD)
  target_compile_options(simulate PRIVATE -O1)
endif()
target_link_libraries(simulate PRIVATE calve_pipeline)

set(checks_for _ZN5calve6commit10checks_forERKNS0_6ChangeE)
set(needs_removed_live _ZN5calve6commit18needs_removed_liveERKNS0_6ChangeE)
set_property(SOURCE main.cc PROPERTY COMPILE_DEFINITIONS CHECKS_FOR="${checks_for}"
                                                         NEEDS_REMOVED_LIVE="${needs_removed_live}")
target_link_options(simulate PRIVATE
                    LINKER:--wrap=pthread_mutex_lock,--wrap=${checks_for},--wrap=${needs_removed_live})

add_test(NAME simulator/run COMMAND simulate run 0 1000)
add_test(NAME simulator/sweep COMMAND simulate sweep 1 3)
add_test(NAME simulator/repeat COMMAND simulate repeat 1000 100)
# Histories that meet races which are too rare for a short run.
set(rare second-rollback:136491 second-rollback-of-a-database:198771 outage-at-start:137591 slower-roster:267511
         slower-note:205543 archive-ahead:216343 stop-in-the-last-file:68199)
foreach(history IN LISTS rare)
  string(REPLACE ":" ";" history ${history})
  list(POP_FRONT history name seed)
  add_test(NAME simulator/${name} COMMAND simulate run ${seed} 1)
endforeach()
foreach(check A D R F E E+ V M)
  add_test(NAME simulator/without/${check} COMMAND simulate without ${check} 0 20000)
endforeach()
