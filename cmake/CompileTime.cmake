# What keeps builds short: one translation unit for each target, and ccache where it is installed.

# Most of the time goes to the templates of the JSON, logging and standard libraries. In a unity build a target pays for
# them once, but its files share their anonymous namespace, so a name there must be unique in the target.
option(REPRISE_UNITY_BUILD "Compile the sources of each target as one translation unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# Lowers the optimization of targets in a release build, where the compiler would spend time that no user gets back.
function(optimize_less level)
  foreach(target IN LISTS ARGN)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${level}>)
  endforeach()
endfunction()

find_program(REPRISE_CCACHE ccache)
if(REPRISE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With paths that are relative to the sources, all clones of the repository share their results.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1
      CCACHE_COMPILERCHECK=content "${REPRISE_CCACHE}")
  set(CMAKE_C_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=>")
endif()
