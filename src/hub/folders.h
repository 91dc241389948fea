// Where downloads are kept. A repository has the layout that llama-server and Hugging Face's own tools share:
//   models--USER--MODEL/blobs/HASH               contents
//                       snapshots/COMMIT/PATH    a link to a blob
//                       refs/BRANCH              the commit that is used offline
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hub/names.h"

namespace reprise::hub {

struct Snapshot {
    std::filesystem::path folder;
    Names files;  // Sorted.
};

// Throws std::filesystem::filesystem_error.
Snapshot read_snapshot(const std::filesystem::path& folder);

class RepositoryFolder {
public:
    explicit RepositoryFolder(const std::string& repository);
    RepositoryFolder(const std::filesystem::path& cache, const std::string& repository);

    std::filesystem::path blob(const std::string& hash) const { return path_ / "blobs" / hash; }
    std::filesystem::path snapshot(const std::string& commit) const { return path_ / "snapshots" / commit; }
    // The main branch's first, then the others from the newest.
    std::vector<Snapshot> snapshots() const;

    void point(const std::string& branch, const std::string& commit) const;

private:
    std::filesystem::path path_;
};

// Makes a blob appear in a snapshot.
void link_blob(const std::filesystem::path& blob, const std::filesystem::path& name);

// As USER/MODEL.
std::vector<std::string> cached_repositories();

// The repository whose folder this is, as USER/MODEL. Empty for any other folder.
std::string repository_in(const std::filesystem::path& folder);

// For files that come from a URL.
std::filesystem::path url_folder();

// These give the folder that downloads go to, and then those that it has precedence over.
std::vector<std::filesystem::path> hub_folders();
std::vector<std::filesystem::path> url_folders();

// Empty if the user has none.
std::filesystem::path home_folder();

// Leaves out empty paths, and those that lead to the same folder as an earlier one.
std::vector<std::filesystem::path> distinct_folders(const std::vector<std::filesystem::path>& folders);

// Where `hf auth login` leaves the token. Empty if the user has no folder.
std::filesystem::path token_file();

}  // namespace reprise::hub
