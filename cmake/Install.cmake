# What `cmake --install` does. The installed program needs neither the sources nor the build folder.
if(WIN32)
  set(programs .)
  set(libraries .)
  set(documents doc)
else()
  set(programs bin)
  set(libraries lib/reprise)
  set(documents share/doc/reprise)
endif()
install(FILES README.md CHANGELOG.md LICENSE packaging/haproxy.cfg DESTINATION ${documents})
install(DIRECTORY docs DESTINATION ${documents})

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # `cmake --install --prefix` may still change the program's path.
  install(CODE "cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
                configure_file([[${PROJECT_SOURCE_DIR}/packaging/reprise.service.in]]
                               [[${PROJECT_BINARY_DIR}/reprise.service]] @ONLY)")
  install(FILES "${PROJECT_BINARY_DIR}/reprise.service" DESTINATION lib/systemd/system)
endif()

if(TARGET kernels)
  install(TARGETS kernels DESTINATION ${libraries})
endif()

install(CODE "include([[${CMAKE_CURRENT_LIST_DIR}/install/Steps.cmake]])")
include(cmake/install/Licences.cmake)
if(REPRISE_DEBIAN_ROOT)
  include(cmake/install/OnDebianLibraries.cmake)
elseif(engine_origin STREQUAL fetched)
  include(cmake/install/WithFetchedEngine.cmake)
else()
  # To make room for another run path, CMake would end the built program's with an empty entry, which is the current
  # folder. So the program is built with its final one.
  set_target_properties(reprise PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS reprise DESTINATION ${programs})
endif()

# scripts/package reads this line.
string(TOLOWER "reprise-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}" package)
string(REPLACE darwin macos package "${package}")
string(REPLACE amd64 x86_64 package "${package}")
file(CONFIGURE OUTPUT package-name CONTENT "${package} ${engine_origin} ${GGML_VERSION}\n")
