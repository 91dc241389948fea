#include "store/disk.h"
#include "store/frame.h"

namespace reprise::store {

std::string FileHeader::name() const {
    return short_name(digest_of({prefix_hash, std::to_string(from), std::to_string(to), bytes_of(tokens)})) +
           std::string(kind == Kind::block ? kBlockExtension : kCheckpointExtension);
}

std::size_t FileHeader::file_bytes() const {
    return kFixedBytes + scope.size() + prefix_hash.size() + bytes_of(tokens).size() + state_bytes;
}

}  // namespace reprise::store
