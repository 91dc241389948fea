# Gives src/api/http/page.cpp the files of web/, and the page's libraries with their licences, as page_files.inc.
file(GLOB page_sources CONFIGURE_DEPENDS web/*.html web/*.css web/*.js web/*.svg)
set(page_list "${PROJECT_BINARY_DIR}/generated/page_files.txt")
file(CONFIGURE OUTPUT "${page_list}" CONTENT "@page_sources@" @ONLY)  # It changes when a file is removed.
foreach(library katex marked prism tweetnacl)
  unpack_library(${library})
  list(APPEND page_sources "${${library}_files}/.locked")
endforeach()

set(page_table "${PROJECT_BINARY_DIR}/generated/page_files.inc")
add_custom_command(OUTPUT "${page_table}"
                   COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${page_table}" -P "${CMAKE_CURRENT_LIST_DIR}/EmbedPage.cmake"
                   DEPENDS ${page_sources} "${page_list}" cmake/EmbedPage.cmake
                   VERBATIM)
target_sources(reprise_api PRIVATE "${page_table}")
target_include_directories(reprise_api PRIVATE "${PROJECT_BINARY_DIR}/generated")
