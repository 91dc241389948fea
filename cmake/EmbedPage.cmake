# Runs during the build, for Page.cmake. Writes a line of C++ for each file: its path in URLs, and its bytes.
cmake_minimum_required(VERSION 3.25)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)

# Serves the files that follow `name` under that name, with a newline between each two.
function(embed name)
  set(parts "")
  foreach(file IN LISTS ARGN)
    file(READ "${file}" bytes HEX)
    list(APPEND parts "${bytes}")
  endforeach()
  list(JOIN parts "0a" bytes)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${bytes}")
  set(table "${table}{\"/${name}\", \"${escaped}\"sv},\n" PARENT_SCOPE)
endfunction()

file(GLOB files "${root}/web/*.html" "${root}/web/*.css" "${root}/web/*.js" "${root}/web/*.svg")
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  embed("${name}" "${file}")
endforeach()

set(marked "${root}/.deps/marked/usr/share")
embed(marked.js "${marked}/javascript/marked/marked.umd.min.js")
embed(marked-licence.txt "${marked}/doc/libjs-marked/copyright")

set(nacl "${root}/.deps/tweetnacl/usr/share")
embed(nacl.js "${nacl}/nodejs/tweetnacl/nacl-fast.min.js")
embed(nacl-licence.txt "${nacl}/doc/node-tweetnacl/copyright")

set(katex "${root}/.deps/katex/usr/share")
embed(katex.js "${katex}/javascript/katex/katex.js")
embed(katex.css "${katex}/javascript/katex/katex.min.css")
embed(katex-licence.txt "${katex}/doc/libjs-katex/copyright")
# The style sheet names each font in three formats, of which browsers fetch the first.
file(GLOB fonts "${katex}/fonts/truetype/katex/*.woff2")
foreach(file IN LISTS fonts)
  cmake_path(GET file FILENAME name)
  embed("fonts/${name}" "${file}")
endforeach()

# A language comes after those that it builds on, which Prism's components.json lists.
set(prism "${root}/.deps/prism/usr/share")
set(components core markup css clike javascript markup-templating bash batch c cmake cpp csharp dart diff docker elixir go
               haskell hcl ini java json jsx julia kotlin latex lua makefile matlab nginx perl php powershell python r ruby
               rust scala scss sql swift toml typescript tsx yaml markdown graphql zig)
list(TRANSFORM components REPLACE ".+" "${prism}/nodejs/prismjs/components/prism-\\0.min.js")
embed(prism.js ${components})
embed(prism-licence.txt "${prism}/doc/node-prismjs/copyright")

file(WRITE "${OUTPUT}" "${table}")
