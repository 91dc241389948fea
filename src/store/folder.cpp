#include "store/folder.h"

#include <spdlog/spdlog.h>

#include <cerrno>
#include <utility>

#include "base/os.h"
#include "store/frame.h"
#include "store/layout.h"

namespace reprise::store {
namespace {

constexpr double kPauseSeconds = 60;

bool is_full(const std::error_code& code) {
#ifdef EDQUOT
    if (code.value() == EDQUOT) return true;
#endif
    return code == std::errc::no_space_on_device;
}

template <class Read>
auto read_or_drop(const std::filesystem::path& path, const Read& read) -> decltype(read(path)) {
    try {
        return read(path);
    } catch (const Damaged& damage) {
        spdlog::warn("dropping the damaged cache file {}: {}", path.string(), damage.what());
        remove_file(path);
    } catch (const std::exception& error) {
        if (os::status_of(path)) spdlog::warn("skipping the cache file {}: {}", path.string(), error.what());
    }
    return nullptr;
}

}  // namespace

void Folder::make() const {
    os::make_private_folders(path_);
    if (!about_.empty()) os::write_private_file(path_ / kAbout, std::array{std::as_bytes(std::span(about_))});
}

void Folder::pause(const std::exception& cause) {
    paused_until_ = age_.seconds() + kPauseSeconds;
    if (!std::exchange(failing_, true))
        spdlog::warn("cannot write to the disk cache, and will try again every minute: {}", cause.what());
}

void Folder::prepare() {
    try {
        make();
    } catch (const std::exception& error) {
        pause(error);
    }
}

bool Folder::write(const std::string& name, const FileHeader& header, std::span<const std::byte> state,
                   const std::function<bool()>& makes_room) {
    if (!takes_writes()) return false;
    for (bool retried = false;; retried = true) {
        try {
            if (!os::status_of(about_.empty() ? path_ : path_ / kAbout)) make();
            write_frame(path_ / name, header, state);
            // The system stamps it by a coarser clock, by which it could seem older than a file touched before it.
            touch(name, std::chrono::system_clock::now());
            failing_ = false;
            return true;
        } catch (const std::system_error& error) {
            const bool deleted_meanwhile = error.code() == std::errc::no_such_file_or_directory;
            if (deleted_meanwhile && !retried) continue;
            if (!is_full(error.code()) || !makes_room()) pause(error);
            return false;
        }
    }
}

std::shared_ptr<const FileHeader> Folder::header(const std::string& name) const {
    return read_or_drop(path_ / name,
                        [](const auto& path) { return std::make_shared<const FileHeader>(read_header(path)); });
}

std::shared_ptr<Buffer> Folder::state(const std::string& name) const { return read_or_drop(path_ / name, read_state); }

void Folder::touch(const std::string& name, std::chrono::system_clock::time_point time) const {
    os::set_modified_time(path_ / name, time);
}

}  // namespace reprise::store
