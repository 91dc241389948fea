# Runs during the build, for Page.cmake. Writes a line of C++ for each file: its path in URLs, and its bytes.
function(embed name file)
  file(READ "${file}" bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${bytes}")
  set(table "${table}{\"/${name}\", \"${escaped}\"sv},\n" PARENT_SCOPE)
endfunction()

foreach(file IN LISTS FILES)
  cmake_path(GET file FILENAME name)
  embed("${name}" "${file}")
endforeach()
embed(marked.js "${MARKED}")
embed(marked-licence.txt "${MARKED_LICENCE}")
file(WRITE "${OUTPUT}" "${table}")
