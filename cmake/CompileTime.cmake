# What keeps builds short: one translation unit for each folder, and ccache where it is installed.
option(REPRISE_UNITY_BUILD "Compile the sources of each folder as one translation unit" ON)

# Most of the time goes to the templates of the JSON, logging and standard libraries. A folder then pays for them once,
# but its files share their anonymous namespace, so a name there must be unique in the folder.
function(compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${group}")
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${REPRISE_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
endfunction()

find_program(REPRISE_CCACHE ccache)
if(REPRISE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With paths that are relative to the sources, all clones of the repository share their results.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1 "${REPRISE_CCACHE}")
  add_compile_options("-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")
endif()
