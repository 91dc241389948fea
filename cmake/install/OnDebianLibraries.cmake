# Installs a program that was built on Debian's unpacked libraries, with copies of those and a launcher.

# A user's own llama.cpp is used where it is.
set(run_path "$ORIGIN")
if(engine_origin STREQUAL debian)
  file(GLOB backends "${REPRISE_BACKEND_DIR}/*.so")
  install(CODE "install_backends(lib/reprise ${GGML_VERSION} [[${REPRISE_BACKEND_DIR}/*.so]])")
  install(DIRECTORY "${PROJECT_BINARY_DIR}/backends" DESTINATION lib/reprise OPTIONAL) # scripts/build-cuda fills it.
else()
  string(APPEND run_path ":${LLAMA_LIB_DIR}")
endif()
# As a plain file, the built program needs no room for another run path. That would be an empty entry: the current folder.
install(PROGRAMS "$<TARGET_FILE:reprise>" DESTINATION lib/reprise)
install(CODE "set(program \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/lib/reprise/reprise\")
              file(RPATH_SET FILE \"\${program}\" NEW_RPATH [[${run_path}]])
              if(CMAKE_INSTALL_DO_STRIP)
                execute_process(COMMAND [[${CMAKE_STRIP}]] \"\${program}\" COMMAND_ERROR_IS_FATAL ANY)
              endif()")
install(PROGRAMS packaging/launcher DESTINATION bin RENAME reprise)
install(PROGRAMS "${debian_loader}" DESTINATION lib/reprise/loader RENAME reprise) # A process is named after this file.
set(binaries "$<TARGET_FILE:reprise>" ${backends})
list(JOIN binaries "]] [[" binaries)
install(CODE "set(CMAKE_OBJDUMP [[${CMAKE_OBJDUMP}]])
              install_libraries([[${debian_lib}]] [[${binaries}]])")

# These notices refer to the common ones for the full texts.
file(GLOB notices "${REPRISE_DEBIAN_ROOT}/usr/share/doc/*/copyright")
foreach(notice IN LISTS notices)
  cmake_path(GET notice PARENT_PATH package)
  cmake_path(GET package FILENAME name)
  install(FILES "${notice}" DESTINATION ${documents}/licences/debian/${name})
endforeach()
install(DIRECTORY /usr/share/common-licenses DESTINATION ${documents}/licences OPTIONAL)
install(FILES "${REPRISE_DEBIAN_ROOT}/.locked" DESTINATION ${documents}/licences/debian RENAME packages.txt)

# What scripts/gpu-check adds to an install: the exactness tests, and the peer with its libraries.
if(engine_origin STREQUAL debian)
  set(kit COMPONENT gpu-kit EXCLUDE_FROM_ALL)
  set(peer "${REPRISE_DEBIAN_ROOT}/usr/bin/llama-server" "${debian_lib}/llama/libllama-server-impl.so")
  install(PROGRAMS "$<TARGET_FILE:exactness>" ${peer} DESTINATION lib/reprise ${kit})
  install(CODE "include([[${PROJECT_SOURCE_DIR}/cmake/install/Steps.cmake]])
                set(CMAKE_OBJDUMP [[${CMAKE_OBJDUMP}]])
                set(peer [[${peer}]])
                install_libraries([[${debian_lib}]] \${peer})" ${kit})
endif()
