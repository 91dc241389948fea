# Builds for Linux on arm64, with Debian's cross-compiler on the PATH. scripts/check-arm64 puts it there.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(Rust_CARGO_TARGET aarch64-unknown-linux-gnu CACHE STRING "")
