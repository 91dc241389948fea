# Finds the libraries. REPRISE_DEBIAN_ROOT is searched after CMAKE_PREFIX_PATH, so a user's own llama.cpp wins.
set(REPRISE_DEBIAN_ROOT "" CACHE PATH "Debian packages unpacked by scripts/unpack-debian")

if(REPRISE_DEBIAN_ROOT)
  set(debian_lib "${REPRISE_DEBIAN_ROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
  file(TO_CMAKE_PATH "$ENV{CMAKE_PREFIX_PATH}" prefixes_from_environment)
  # Remembered, or a later run of CMake without that variable would pair the user's libllama with Debian's ggml.
  set(REPRISE_PREFIXES "${prefixes_from_environment}" CACHE STRING "Searched before REPRISE_DEBIAN_ROOT")
  list(APPEND CMAKE_PREFIX_PATH ${REPRISE_PREFIXES} "${REPRISE_DEBIAN_ROOT}/usr")
  # These libraries need a newer C library than the system may have, so programs start through the one beside them.
  file(GLOB debian_loader "${debian_lib}/ld-linux*.so.*")
  # CMake orders the run path so that they hide none of a user's own.
  add_link_options("LINKER:--no-as-needed,--allow-shlib-undefined,--disable-new-dtags"
                   "LINKER:--dynamic-linker=${debian_loader}")
  set(REPRISE_DEBIAN_RUNTIME "${debian_lib}/libstdc++.so.6" "${debian_lib}/libc.so.6")
endif()

find_package(llama REQUIRED)
if(LLAMA_VERSION VERSION_LESS 0.7.0)
  message(FATAL_ERROR "reprise needs llama.cpp 0.7.0 or later, but found ${LLAMA_VERSION} in ${LLAMA_LIB_DIR}")
endif()
if(REPRISE_DEBIAN_ROOT)
  cmake_path(IS_PREFIX REPRISE_DEBIAN_ROOT "${LLAMA_LIB_DIR}" NORMALIZE engine_is_debians)
endif()
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(yyjson REQUIRED)
find_package(argparse 3.2 REQUIRED)
find_package(blake3 REQUIRED)
find_package(simdutf REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_package(Corrosion REQUIRED)
find_package(GTest)

# Debian keeps loadable back ends under lib; llama.cpp's own install keeps them beside its programs, unless
# it was given a folder for them.
if(IS_DIRECTORY "${LLAMA_LIB_DIR}/ggml/backends0")
  set(REPRISE_BACKEND_DIR "${LLAMA_LIB_DIR}/ggml/backends0")
elseif(IS_ABSOLUTE "${GGML_BACKEND_DIR}")
  set(REPRISE_BACKEND_DIR "${GGML_BACKEND_DIR}")
else()
  set(REPRISE_BACKEND_DIR "${LLAMA_BIN_DIR}")
endif()

# cpp-httplib has only a pkg-config file, whose paths ignore the prefix and whose defines shape its classes.
find_library(httplib_library cpp-httplib REQUIRED)
find_path(httplib_include httplib.h REQUIRED)
cmake_path(GET httplib_library PARENT_PATH httplib_lib)
file(READ "${httplib_lib}/pkgconfig/cpp-httplib.pc" httplib_description)
string(REGEX MATCH "Version: ([0-9.]+)" unused "${httplib_description}")
if(CMAKE_MATCH_1 VERSION_LESS 0.41)
  message(FATAL_ERROR "reprise needs cpp-httplib 0.41 or later, but found ${CMAKE_MATCH_1}")
endif()
string(REGEX MATCHALL "CPPHTTPLIB_[A-Z_]+" httplib_defines "${httplib_description}")
add_library(httplib INTERFACE)
target_include_directories(httplib SYSTEM INTERFACE "${httplib_include}" "${httplib_include}/${CMAKE_LIBRARY_ARCHITECTURE}")
target_compile_definitions(httplib INTERFACE ${httplib_defines})
target_link_libraries(httplib INTERFACE "${httplib_library}")

# For those without a CMake package. The rest of the arguments say where to look first.
function(find_headers name header)
  find_path(${name}_include ${header} HINTS ${ARGN} REQUIRED)
  add_library(${name} INTERFACE)
  target_include_directories(${name} SYSTEM INTERFACE "${${name}_include}")
endfunction()
function(find_plain_library name header)
  find_headers(${name} ${header} ${ARGN})
  find_library(${name}_library ${name} HINTS ${ARGN} REQUIRED)
  target_link_libraries(${name} INTERFACE "${${name}_library}")
endfunction()
find_plain_library(mtmd mtmd.h "${LLAMA_INCLUDE_DIR}" "${LLAMA_LIB_DIR}")
find_headers(stb stb/stb_image.h)
find_plain_library(webp webp/decode.h)
find_plain_library(webpdemux webp/demux.h)
find_plain_library(xxhash xxhash.h)
find_headers(prometheus prometheus/text_serializer.h)

# Without conversions SimpleIni is only a header.
find_headers(simpleini SimpleIni.h)
target_compile_definitions(simpleini INTERFACE SI_NO_CONVERSION)

corrosion_import_crate(MANIFEST_PATH rust/Cargo.toml PROFILE release LOCKED)
target_include_directories(reprise_rust INTERFACE rust/include)

# llguidance's C header comes with its crate.
execute_process(COMMAND "${Rust_CARGO_CACHED}" metadata --locked --format-version 1 --manifest-path rust/Cargo.toml
                WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE crates COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "\"manifest_path\":\"([^\"]*llguidance[^\"]*)Cargo.toml\"" unused "${crates}")
target_include_directories(reprise_rust SYSTEM INTERFACE "${CMAKE_MATCH_1}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS rust/Cargo.lock)
