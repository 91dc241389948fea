// Every call to the operating system, so that a port is a port of os.cpp.
#pragma once

#include <cstddef>
#include <cstdint>

namespace reprise::os {

// Memory that goes back to the system as soon as it is unmapped. Throws std::bad_alloc.
std::byte* map_pages(std::size_t size);
void unmap_pages(std::byte* pages, std::size_t size);

// The physical cores that this process may run on.
int usable_cores();

using Socket = std::intptr_t;
// Lets a restarted server bind at once, but not a second server.
void reuse_address(Socket socket);
// Lets a burst of clients wait for accept() rather than retry a second later.
void lengthen_backlog(Socket socket);

// From now on the first SIGINT or SIGTERM ends the wait below. A second one ends the process.
void catch_stop_signals();
void wait_for_stop_signal();

}  // namespace reprise::os
