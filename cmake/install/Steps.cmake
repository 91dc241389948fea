# Functions that run during `cmake --install`.

# Copies the engine's own modules, which match `pattern`, each with the note that tells reprise its ggml.
function(install_backends libraries version pattern)
  set(folder "${CMAKE_INSTALL_PREFIX}/${libraries}/backends")
  file(GLOB modules "${pattern}")
  list(FILTER modules EXCLUDE REGEX "ggml-base[^/]*$")
  foreach(module IN LISTS modules)
    cmake_path(GET module FILENAME name)
    file(INSTALL "${module}" DESTINATION "${folder}")
    file(SIZE "${module}" bytes)
    file(WRITE "$ENV{DESTDIR}${folder}/${name}.version" "${version} ${bytes}\n")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${folder}/${name}.version")
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()

# Copies the libraries in `folder` that the files after it need, directly or not.
function(install_libraries folder)
  # A GPU driver may ask for these parts of the C library, and the system's would not match the rest.
  file(GLOB libraries "${folder}/libdl.so.*" "${folder}/libpthread.so.*" "${folder}/librt.so.*" "${folder}/libutil.so.*"
                      "${folder}/libresolv.so.*")
  set(waiting ${ARGN})
  while(waiting)
    list(POP_FRONT waiting binary)
    execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${binary}" OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCHALL "NEEDED +lib[^\n]*" needed "${listing}")
    list(TRANSFORM needed REPLACE "^NEEDED +" "${folder}/")
    foreach(library IN LISTS needed)
      list(FIND libraries "${library}" place)
      if(EXISTS "${library}" AND place EQUAL -1)
        list(APPEND libraries "${library}")
        list(APPEND waiting "${library}")
      endif()
    endforeach()
  endwhile()
  file(INSTALL ${libraries} DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/reprise" FOLLOW_SYMLINK_CHAIN)
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()
