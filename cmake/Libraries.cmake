# All libraries but the engine. Each comes from packages.lock or Cargo.lock, and is part of the program. Only OpenSSL is
# a shared library: Debian's, the system's, or on Windows the lock's.
find_package(Threads REQUIRED)

# Makes a target of a set. HEADERS and the patterns in SOURCES are relative to its folder.
function(add_locked_library name)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "" "HEADERS;SOURCES;DEFINES;USES")
  unpack_library(${name})
  list(TRANSFORM the_HEADERS PREPEND "${${name}_files}/")
  if(the_SOURCES)
    list(TRANSFORM the_SOURCES PREPEND "${${name}_files}/")
    file(GLOB sources ${the_SOURCES})
    add_library(${name} STATIC EXCLUDE_FROM_ALL ${sources})
    target_compile_options(${name} PRIVATE -w -O2)
    set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    set(scope PUBLIC)
  else()
    add_library(${name} INTERFACE)
    set(scope INTERFACE)
  endif()
  target_include_directories(${name} SYSTEM ${scope} ${the_HEADERS})
  target_compile_definitions(${name} ${scope} ${the_DEFINES})
  target_link_libraries(${name} ${scope} ${the_USES})
endfunction()

if(WIN32)
  unpack_library(openssl-windows)
  unpack_library(msvc-runtime) # Those libraries need it, as does upstream's CUDA back end.
  add_library(openssl INTERFACE)
  target_include_directories(openssl SYSTEM INTERFACE "${openssl-windows_files}/Library/include")
  file(GLOB openssl_libraries "${openssl-windows_files}/Library/bin/lib*.dll")
  target_link_libraries(openssl INTERFACE ${openssl_libraries} crypt32 ws2_32)
else()
  set(OPENSSL_USE_STATIC_LIBS ${APPLE}) # macOS has none of its own, so the archive must not need one.
  find_package(OpenSSL 3 REQUIRED)
  add_library(openssl INTERFACE)
  target_link_libraries(openssl INTERFACE OpenSSL::SSL OpenSSL::Crypto)
  if(REPRISE_DEBIAN_ROOT)
    target_include_directories(openssl SYSTEM INTERFACE "${REPRISE_DEBIAN_ROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}")
  endif()
endif()

add_locked_library(argparse HEADERS usr/include)
add_locked_library(dtl HEADERS usr/include)
add_locked_library(fmt HEADERS include SOURCES src/format.cc)
add_locked_library(json HEADERS usr/include)
add_locked_library(prometheus HEADERS usr/include)
add_locked_library(simpleini HEADERS usr/include DEFINES SI_NO_CONVERSION)
add_locked_library(spdlog HEADERS include SOURCES src/spdlog.cpp src/async.cpp src/*_sinks.cpp
                   DEFINES SPDLOG_COMPILED_LIB SPDLOG_FMT_EXTERNAL USES fmt Threads::Threads)
set_target_properties(spdlog PROPERTIES UNITY_BUILD ON)
add_locked_library(stb_image HEADERS usr/include)
add_locked_library(webp HEADERS src SOURCES src/dec/*.c src/demux/*.c src/utils/*.c src/dsp/alpha_processing*.c src/dsp/cpu.c
                   src/dsp/dec*.c src/dsp/filters*.c src/dsp/lossless.c src/dsp/lossless_[nsa]*.c src/dsp/rescaler*.c
                   src/dsp/upsampling*.c src/dsp/yuv*.c)
target_include_directories(webp PRIVATE "${REPRISE_ROOT}/.deps/webp")
add_locked_library(xxhash HEADERS . SOURCES xxhash.c)
add_locked_library(zlib HEADERS . SOURCES adler32.c crc32.c deflate.c inf*.c trees.c zutil.c DEFINES Z_PREFIX)
# With the long backlog, a burst of clients waits for accept() rather than retry a second later.
add_locked_library(httplib HEADERS . USES openssl zlib "$<$<PLATFORM_ID:Darwin>:-framework CoreFoundation -framework Security>"
                   DEFINES CPPHTTPLIB_OPENSSL_SUPPORT CPPHTTPLIB_ZLIB_SUPPORT CPPHTTPLIB_LISTEN_BACKLOG=SOMAXCONN)
add_locked_library(googletest HEADERS googletest/include SOURCES googletest/src/gtest-all.cc googletest/src/gtest_main.cc
                   USES Threads::Threads)
target_include_directories(googletest PRIVATE "${REPRISE_ROOT}/.deps/googletest/googletest")

unpack_library(corrosion)
list(APPEND CMAKE_MODULE_PATH "${corrosion_files}/usr/share/cmake")
include(Corrosion)
corrosion_import_crate(MANIFEST_PATH rust/Cargo.toml PROFILE release LOCKED)
target_include_directories(reprise_rust INTERFACE rust/include)
if(MINGW)
  # Rust would look for this tool under the name that it has in one toolchain only.
  cmake_path(GET CMAKE_DLLTOOL FILENAME dlltool)
  corrosion_set_env_vars(reprise_rust CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS=-Cdlltool=${dlltool})
endif()

# llguidance's C header comes with its crate.
execute_process(COMMAND "${Rust_CARGO_CACHED}" metadata --locked --format-version 1 --manifest-path rust/Cargo.toml
                WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE crates COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "\\\\" "/" crates "${crates}")
string(REGEX MATCH "\"manifest_path\":\"([^\"]*llguidance[^\"]*)Cargo.toml\"" unused "${crates}")
target_include_directories(reprise_rust SYSTEM INTERFACE "${CMAKE_MATCH_1}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS rust/Cargo.lock)
