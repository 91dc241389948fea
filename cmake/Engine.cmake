# Provides the targets llama, mtmd, ggml::ggml and ggml::ggml-base, from the first of these:
#   1. a llama.cpp in CMAKE_PREFIX_PATH;
#   2. Debian's, if REPRISE_DEBIAN_ROOT names it;
#   3. one that the system has installed;
#   4. upstream's, which FetchedEngine.cmake builds.
# It sets engine_origin to installed, debian or fetched, and engine_ggml_source where that source is known.
set(REPRISE_DEBIAN_ROOT "" CACHE PATH "Debian packages unpacked by scripts/unpack-debian")
set(program_folder "${PROJECT_BINARY_DIR}")

if(REPRISE_DEBIAN_ROOT)
  file(GLOB debian_loader "${REPRISE_DEBIAN_ROOT}/usr/lib/*/ld-linux*.so.*")
  if(NOT debian_loader)
    message(FATAL_ERROR "${REPRISE_DEBIAN_ROOT} does not hold Debian's llama.cpp: run scripts/unpack-debian")
  endif()
  cmake_path(GET debian_loader PARENT_PATH debian_lib)
  # On systems that do not derive from Debian, CMake would not search folders such as lib/x86_64-linux-gnu.
  cmake_path(GET debian_lib FILENAME CMAKE_LIBRARY_ARCHITECTURE)
  file(TO_CMAKE_PATH "$ENV{CMAKE_PREFIX_PATH}" prefixes_from_environment)
  # Remembered, or a later run of CMake without that variable would pair the user's libllama with Debian's ggml.
  set(REPRISE_PREFIXES "${prefixes_from_environment}" CACHE STRING "Searched before REPRISE_DEBIAN_ROOT")
  list(APPEND CMAKE_PREFIX_PATH ${REPRISE_PREFIXES} "${REPRISE_DEBIAN_ROOT}/usr")
  # These libraries need a newer C library than the system may have, so programs start through the one beside them.
  # CMake orders the run path so that they hide none of a user's own.
  add_link_options("LINKER:--no-as-needed,--allow-shlib-undefined,--disable-new-dtags"
                   "LINKER:--dynamic-linker=${debian_loader}")
  set(REPRISE_DEBIAN_RUNTIME "${debian_lib}/libstdc++.so.6" "${debian_lib}/libc.so.6")
endif()

find_package(llama QUIET)
if(NOT llama_FOUND)
  include("${CMAKE_CURRENT_LIST_DIR}/FetchedEngine.cmake")
  return()
endif()

if(LLAMA_VERSION VERSION_LESS 0.7.0)
  message(FATAL_ERROR "reprise needs llama.cpp 0.7.0 or later, but found ${LLAMA_VERSION} in ${LLAMA_LIB_DIR}. "
                      "`cmake --preset upstream` fetches the right one.")
endif()
message(STATUS "Engine: llama.cpp ${LLAMA_VERSION} in ${LLAMA_LIB_DIR}")
set(engine_origin installed)
if(REPRISE_DEBIAN_ROOT)
  cmake_path(IS_PREFIX REPRISE_DEBIAN_ROOT "${LLAMA_LIB_DIR}" NORMALIZE engine_is_debians)
endif()
if(engine_is_debians)
  set(engine_origin debian)
  unpack_library(ggml)
  set(engine_ggml_source "${ggml_files}")
endif()

# Debian keeps loadable back ends under lib; llama.cpp's own install keeps them beside its programs, unless
# it was given a folder for them.
if(IS_DIRECTORY "${LLAMA_LIB_DIR}/ggml/backends0")
  set(REPRISE_BACKEND_DIR "${LLAMA_LIB_DIR}/ggml/backends0")
elseif(IS_ABSOLUTE "${GGML_BACKEND_DIR}")
  set(REPRISE_BACKEND_DIR "${GGML_BACKEND_DIR}")
else()
  set(REPRISE_BACKEND_DIR "${LLAMA_BIN_DIR}")
endif()

# llama.cpp's CMake package leaves this library out.
find_library(mtmd_library mtmd HINTS "${LLAMA_LIB_DIR}" REQUIRED)
add_library(mtmd INTERFACE)
target_link_libraries(mtmd INTERFACE "${mtmd_library}" llama)
