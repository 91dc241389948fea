# Gives src/api/http/page.cpp the files of web/, and two libraries with their licences, as page_files.inc.
unpack_library(marked)
unpack_library(tweetnacl)
set(REPRISE_MARKED "${marked_files}/usr/share/javascript/marked/marked.umd.min.js")
set(REPRISE_MARKED_LICENCE "${marked_files}/usr/share/doc/libjs-marked/copyright")
set(REPRISE_NACL "${tweetnacl_files}/usr/share/nodejs/tweetnacl/nacl-fast.min.js")
set(REPRISE_NACL_LICENCE "${tweetnacl_files}/usr/share/doc/node-tweetnacl/copyright")

file(GLOB page_files CONFIGURE_DEPENDS web/*.html web/*.css web/*.js web/*.svg)
set(page_table "${PROJECT_BINARY_DIR}/generated/page_files.inc")
add_custom_command(OUTPUT "${page_table}"
                   COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${page_table}" "-DFILES=${page_files}" "-DMARKED=${REPRISE_MARKED}"
                           "-DMARKED_LICENCE=${REPRISE_MARKED_LICENCE}" "-DNACL=${REPRISE_NACL}"
                           "-DNACL_LICENCE=${REPRISE_NACL_LICENCE}" -P "${CMAKE_CURRENT_LIST_DIR}/EmbedPage.cmake"
                   DEPENDS ${page_files} "${REPRISE_MARKED}" "${REPRISE_MARKED_LICENCE}" "${REPRISE_NACL}"
                           "${REPRISE_NACL_LICENCE}" cmake/EmbedPage.cmake
                   VERBATIM)
target_sources(reprise_api PRIVATE "${page_table}")
target_include_directories(reprise_api PRIVATE "${PROJECT_BINARY_DIR}/generated")
