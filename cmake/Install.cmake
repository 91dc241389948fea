# What `cmake --install` does. The installed program needs neither the sources nor the build folder.
set(documents share/doc/reprise)
install(FILES README.md packaging/haproxy.cfg DESTINATION ${documents})
install(DIRECTORY docs DESTINATION ${documents})

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # `cmake --install --prefix` may still change the program's path.
  install(CODE "cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
                configure_file([[${PROJECT_SOURCE_DIR}/packaging/reprise.service.in]]
                               [[${PROJECT_BINARY_DIR}/reprise.service]] @ONLY)")
  install(FILES "${PROJECT_BINARY_DIR}/reprise.service" DESTINATION lib/systemd/system)
endif()

# The crates are part of the program. Some come without the text of their licence, which their manifest then names.
string(REGEX MATCHALL "\"manifest_path\":\"[^\"]*" manifests "${crates}")
list(TRANSFORM manifests REPLACE "^.*\"" "")
foreach(manifest IN LISTS manifests)
  cmake_path(GET manifest PARENT_PATH crate)
  cmake_path(GET crate FILENAME name)
  file(GLOB notices LIST_DIRECTORIES false "${crate}/LICEN[CS]E*" "${crate}/[Ll]icen[cs]e*" "${crate}/COPY*" "${crate}/NOTICE*")
  if(NOT crate STREQUAL "${PROJECT_SOURCE_DIR}/rust")
    install(FILES "${manifest}" ${notices} DESTINATION ${documents}/licences/crates/${name})
  endif()
endforeach()
execute_process(COMMAND "${Rust_COMPILER_CACHED}" --print sysroot OUTPUT_VARIABLE rust OUTPUT_STRIP_TRAILING_WHITESPACE)
install(FILES "${rust}/share/doc/rust/COPYRIGHT-library.html" DESTINATION ${documents}/licences/rust OPTIONAL)

# To make room for another run path, install(TARGETS) would end the built program's with an empty entry, which is the
# current folder. So the program either is built with its final run path, or is installed as a plain file.
if(NOT REPRISE_DEBIAN_ROOT)
  set_target_properties(reprise PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS reprise DESTINATION bin)
  return()
endif()

# The unpacked libraries are copied. A user's own llama.cpp is used where it is.
set(run_path "$ORIGIN")
if(engine_is_debians)
  file(GLOB backends "${REPRISE_BACKEND_DIR}/*.so")
  install(FILES ${backends} DESTINATION lib/reprise/backends)
else()
  string(APPEND run_path ":${LLAMA_LIB_DIR}")
endif()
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
install(CODE "include([[${CMAKE_CURRENT_LIST_DIR}/InstallLibraries.cmake]])
              install_libraries([[${debian_loader}]] [[${binaries}]])")

# Those of all unpacked packages, since some are only headers. They refer to the common ones for the full texts.
file(GLOB notices "${REPRISE_DEBIAN_ROOT}/usr/share/doc/*/copyright")
foreach(notice IN LISTS notices)
  cmake_path(GET notice PARENT_PATH package)
  cmake_path(GET package FILENAME name)
  install(FILES "${notice}" DESTINATION ${documents}/licences/debian/${name})
endforeach()
install(DIRECTORY /usr/share/common-licenses DESTINATION ${documents}/licences OPTIONAL)
file(GLOB packages RELATIVE "${REPRISE_DEBIAN_ROOT}/.apt/cache/archives" "${REPRISE_DEBIAN_ROOT}/.apt/cache/archives/*.deb")
list(JOIN packages "\n" packages)
file(WRITE "${PROJECT_BINARY_DIR}/versions.txt" "Debian has the sources of these packages, which are unchanged:\n${packages}\n")
install(FILES "${PROJECT_BINARY_DIR}/versions.txt" DESTINATION ${documents}/licences/debian)
