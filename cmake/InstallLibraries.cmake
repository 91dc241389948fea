# Runs during `cmake --install`. Copies what the files named after `loader` load from its folder.
function(install_libraries loader)
  cmake_path(GET loader PARENT_PATH folder)
  # A GPU driver may ask for these parts of the C library, and the system's would not match the rest.
  file(GLOB libraries "${folder}/libdl.so.*" "${folder}/libpthread.so.*" "${folder}/librt.so.*" "${folder}/libutil.so.*"
                      "${folder}/libresolv.so.*")
  foreach(binary IN LISTS ARGN)
    execute_process(COMMAND "${loader}" --library-path "${folder}" --list "${binary}"
                    OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCHALL "\tlib[^\n]* => [^\n]*" lines "${listing}")
    list(TRANSFORM lines REPLACE "^.* => (.*) \\(0x.*$" "\\1")
    list(APPEND libraries ${lines})
  endforeach()
  list(REMOVE_DUPLICATES libraries)
  foreach(library IN LISTS libraries)
    cmake_path(IS_PREFIX folder "${library}" NORMALIZE is_unpacked)
    if(is_unpacked)
      file(INSTALL "${library}" DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/reprise" FOLLOW_SYMLINK_CHAIN)
    endif()
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()
