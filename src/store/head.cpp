#include "store/disk.h"
#include "store/frame.h"

namespace reprise::store {

std::string Head::name() const {
    return short_name(digest_of({anchor, std::to_string(from), std::to_string(to), bytes_of(tokens)})) +
           std::string(kind == Kind::span ? kSpanExtension : kCheckpointExtension);
}

std::size_t Head::file_bytes() const {
    return kFixedBytes + scope.size() + anchor.size() + bytes_of(tokens).size() + state_bytes;
}

}  // namespace reprise::store
