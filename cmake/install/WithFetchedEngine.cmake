# Installs the program with the llama.cpp that was built beside it.
install(TARGETS reprise DESTINATION ${programs})
install(FILES "${llama_SOURCE_DIR}/LICENSE" DESTINATION ${documents}/licences/llama.cpp)

if(APPLE)
  install(DIRECTORY "${program_folder}/" DESTINATION ${libraries} FILES_MATCHING PATTERN *.dylib)
  return()
endif()

foreach(library llama mtmd ggml ggml-base)
  install(FILES "$<TARGET_FILE:${library}>" DESTINATION ${libraries}
          RENAME "$<IF:$<PLATFORM_ID:Windows>,$<TARGET_FILE_NAME:${library}>,$<TARGET_FILE_PREFIX:${library}>${library}.so.$<TARGET_PROPERTY:${library},SOVERSION>>")
endforeach()
install(CODE "install_backends(${libraries} ${GGML_VERSION} [[${program_folder}/*ggml-*${CMAKE_SHARED_MODULE_SUFFIX}]])")

if(WIN32)
  # These libraries are not part of Windows. The build folder gets them too, so that its programs run.
  set(runtime ${openssl_libraries} "${msvc-runtime_files}/vcruntime140.dll" "${msvc-runtime_files}/vcruntime140_1.dll"
              "${msvc-runtime_files}/msvcp140.dll")
  cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compiler_folder)
  foreach(name libgcc_s_seh-1.dll libgomp-1.dll libstdc++-6.dll libwinpthread-1.dll)
    execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=${name} OUTPUT_VARIABLE file OUTPUT_STRIP_TRAILING_WHITESPACE)
    cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY "${compiler_folder}" NORMALIZE) # MSYS2 keeps them beside the compiler.
    list(APPEND runtime "${file}")
  endforeach()
  file(COPY ${runtime} DESTINATION "${program_folder}")
  install(PROGRAMS ${runtime} DESTINATION ${libraries})
  file(GLOB notices "${compiler_folder}/../share/doc/*mingw-w64-base/copyright" "${compiler_folder}/../share/doc/mingw-w64-common/copyright")
  foreach(notice IN LISTS notices)
    cmake_path(GET notice PARENT_PATH package)
    cmake_path(GET package FILENAME name)
    install(FILES "${notice}" DESTINATION ${documents}/licences/${name})
  endforeach()
endif()
