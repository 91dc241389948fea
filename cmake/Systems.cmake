# What Windows and macOS need for all code, the engine's included.
if(MSVC)
  message(FATAL_ERROR "On Windows, reprise is built with mingw-w64: see docs/building.md")
endif()

if(WIN32)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14)
    message(FATAL_ERROR "For Windows, reprise needs GCC 14 or later: std::filesystem in GCC 12 garbles UTF-8 names")
  endif()
  add_compile_definitions(_WIN32_WINNT=0x0A00)
  # Unity builds have more sections than a plain object file takes. GCC does not align the stack for AVX there.
  add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wa,-mbig-obj,-muse-unaligned-vector-move>"
                      "$<$<COMPILE_LANG_AND_ID:C,GNU>:-Wa,-muse-unaligned-vector-move>")
  add_link_options(LINKER:--stack,0x800000) # Each thread gets as much stack as on Linux.

  enable_language(RC)
  add_library(windows_manifest INTERFACE)
  target_sources(windows_manifest INTERFACE
                 "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:${PROJECT_SOURCE_DIR}/packaging/windows/reprise.rc>")
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL AppleClang AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 21)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fexperimental-library>) # Its std::jthread may still be behind this flag.
endif()
