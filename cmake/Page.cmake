# Gives src/api/http/page.cpp the files of web/, and two libraries with their licences, as page_files.inc.
find_file(REPRISE_MARKED NAMES marked.umd.min.js marked.umd.js PATH_SUFFIXES share/javascript/marked REQUIRED)
cmake_path(GET REPRISE_MARKED PARENT_PATH marked_folder)
find_file(REPRISE_MARKED_LICENCE NAMES copyright LICENSE.md LICENSE
          PATHS "${marked_folder}/../../doc/libjs-marked" "${marked_folder}/.." NO_DEFAULT_PATH REQUIRED)
find_file(REPRISE_NACL NAMES nacl-fast.min.js PATH_SUFFIXES share/nodejs/tweetnacl REQUIRED)
cmake_path(GET REPRISE_NACL PARENT_PATH nacl_folder)
find_file(REPRISE_NACL_LICENCE NAMES copyright LICENSE
          PATHS "${nacl_folder}/../../doc/node-tweetnacl" "${nacl_folder}" NO_DEFAULT_PATH REQUIRED)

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
