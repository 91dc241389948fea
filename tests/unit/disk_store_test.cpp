#include "store/disk_store.h"

#include <gtest/gtest.h>

#ifdef _WIN32
// clang-format off
#include <winsock2.h>
#include <windows.h>
#include <aclapi.h>
#include <sddl.h>
// clang-format on
#else
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#endif

#include <set>

#include "base/os.h"
#include "cache_folder.h"
#include "store/frame.h"

namespace reprise::store {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

constexpr std::size_t kStateBytes = 100;

FileHeader head_number(int number) {
    return {.scope = digest_of({"scope"}),
            .prefix_hash = digest_of({"anchor"}),
            .from = 5,
            .to = 9,
            .tokens = {number, 2, 3},
            .reuse_probability = 0.25,
            .in_conversation = true,
            .state_bytes = kStateBytes};
}

std::string name(int number) { return head_number(number).name(); }
std::size_t room_for(std::size_t files) { return (files * head_number(0).file_bytes()) + 50; }

std::int64_t modified(const fs::path& file) { return os::status_of(file).value_or(os::FileStatus()).modified_ns; }

std::vector<Listed> listing(Disk& disk) { return disk.changed_listing(false).value_or(std::vector<Listed>()); }

Names names_in(const std::vector<Listed>& files) {
    Names names;
    for (const Listed& file : files) names.insert(file.name);
    return names;
}

class DiskStoreTest : public ::testing::Test {
protected:
    DiskStore open(const std::string& model = "model", std::size_t budget = SIZE_MAX) const {
        return {layout, model, budget};
    }
    fs::path path(int number, const std::string& model = "model") const {
        return layout.model_folder(model) / name(number);
    }
    bool write(Disk& disk, int number) const { return disk.write(head_number(number), state).get(); }

    // Written one after the other, long ago.
    void plant(const std::string& model, std::initializer_list<int> numbers) {
        DiskStore disk = open(model);
        for (const int number : numbers) {
            ASSERT_TRUE(write(disk, number));
            fs::last_write_time(path(number, model), planted += std::chrono::seconds(1));
        }
    }

    // Damage is caught whether it comes before the listing or after.
    void expect_dropped(const std::string& damaged) {
        DiskStore running = open();
        overwrite(path(1), damaged);
        EXPECT_EQ(running.read(name(1)).get().state, nullptr);
        EXPECT_FALSE(fs::exists(path(1)));

        overwrite(path(1), damaged);
        DiskStore restarted = open();
        for (const Listed& file : listing(restarted)) {
            EXPECT_EQ(file.header->tokens, head_number(1).tokens);
            EXPECT_EQ(restarted.read(file.name).get().state, nullptr);
        }
        EXPECT_FALSE(fs::exists(path(1)));
    }

    TemporaryFolder home;
    Layout layout{home.path / "cache"};
    std::vector<std::byte> state = std::vector(kStateBytes, std::byte{7});
    fs::file_time_type planted = fs::file_time_type::clock::now() - std::chrono::hours(1);
};

TEST_F(DiskStoreTest, QueuedWritesComeBackAfterARestart) {
    std::vector<std::byte> large(300'000);
    for (std::size_t i = 0; i < large.size(); ++i) large[i] = static_cast<std::byte>(i % 251);
    const FileHeader checkpoint{
        .kind = Kind::checkpoint, .prefix_hash = "a", .to = 9, .lasting = true, .state_bytes = 300'000};
    {
        DiskStore disk = open();
        disk.write(head_number(1), state);
        disk.write(head_number(2), state);
        disk.write(checkpoint, large);
        disk.remove(name(2));
        EXPECT_EQ(names_in(listing(disk)), Names({name(1), checkpoint.name()}));
    }
    DiskStore disk = open();
    const auto fields = [](const FileHeader& h) {
        return std::tie(h.kind, h.scope, h.prefix_hash, h.from, h.to, h.tokens, h.reuse_probability, h.lasting,
                        h.in_conversation, h.state_bytes);
    };
    const std::vector<Listed> files = listing(disk);
    ASSERT_EQ(files.size(), 2);
    for (const Listed& file : files) {
        const bool is_block = file.name == name(1);
        const FileHeader written = is_block ? head_number(1) : checkpoint;
        EXPECT_TRUE(fields(*file.header) == fields(written));
        EXPECT_EQ(fs::file_size(layout.model_folder("model") / file.name), written.file_bytes());
        EXPECT_TRUE(std::ranges::equal(disk.read(file.name).get().state->bytes(), is_block ? state : large));
    }
    DiskStore other = open("another model");
    EXPECT_TRUE(listing(other).empty());
}

TEST_F(DiskStoreTest, EveryFlippedByteIsCaught) {
    plant("model", {1});
    const std::string good = content_of(path(1));
    for (std::size_t i = 0; i < good.size(); ++i) {
        SCOPED_TRACE(i);
        std::string damaged = good;
        damaged[i] = static_cast<char>(static_cast<unsigned char>(good[i]) ^ (1U << (i % 8)));
        expect_dropped(damaged);
    }
}

TEST_F(DiskStoreTest, EveryOtherLengthIsCaught) {
    plant("model", {1});
    const std::string good = content_of(path(1));
    for (std::size_t size = 0; size < good.size(); ++size) {
        SCOPED_TRACE(size);
        expect_dropped(good.substr(0, size));
    }
    expect_dropped(good + "x");
}

TEST_F(DiskStoreTest, AFileUnderAnotherNameOrModelIsDropped) {
    plant("model", {2});
    plant("another model", {1});
    const std::string misnamed = content_of(path(2));
    fs::remove(path(2));
    expect_dropped(misnamed);
    expect_dropped(content_of(path(1, "another model")));
}

TEST_F(DiskStoreTest, TheReservedSectionIsSkippedButVerified) {
    plant("model", {1});
    write_frame(path(1), head_number(1), state, state);
    EXPECT_NO_THROW(verify(path(1)));
    std::string content = content_of(path(1));
    content.back() = 'x';
    overwrite(path(1), content);
    EXPECT_TRUE(std::ranges::equal(read_state(path(1))->bytes(), state));
    EXPECT_THROW(verify(path(1)), Damaged);
}

TEST_F(DiskStoreTest, LaterVersionsAndStrangersAreLeftAlone) {
    plant("model", {1});
    overwrite(path(1), std::string("reprise\0\2\0\0\0", 12) + std::string(300, 'x'));
    const fs::path stranger = layout.model_folder("model") / "notes.span";
    overwrite(stranger, "mine");
    DiskStore disk = open();
    EXPECT_TRUE(listing(disk).empty());
    EXPECT_EQ(disk.read(name(1)).get().state, nullptr);
    EXPECT_TRUE(fs::exists(path(1)) && fs::exists(stranger));
}

TEST_F(DiskStoreTest, TwoStoresSeeEachOthersChangesButNotTheirOwn) {
    DiskStore first = open();
    DiskStore second = open();
    first.changed_listing(false);
    ASSERT_TRUE(write(first, 1) && write(first, 2));
    EXPECT_TRUE(eventually([&] { return listing(second).size() == 2; }));
    EXPECT_NE(second.read(name(1)).get().state, nullptr);
    EXPECT_FALSE(first.changed_listing(false));

    second.remove(name(1));
    EXPECT_TRUE(eventually([&] { return names_in(listing(first)) == Names{name(2)}; }));
    EXPECT_FALSE(second.changed_listing(false));
}

TEST_F(DiskStoreTest, ADeletedFolderIsReportedAndMadeAgain) {
    plant("model", {1});
    DiskStore disk = open();
    ASSERT_EQ(listing(disk).size(), 1);
    fs::remove_all(layout.root());
    ASSERT_TRUE(write(disk, 2));
    EXPECT_TRUE(eventually([&] { return names_in(listing(disk)) == Names{name(2)}; }));
    EXPECT_EQ(content_of(layout.model_folder("model") / kAbout), "model");
}

TEST_F(DiskStoreTest, AStartTrimsTheLeastRecentlyUsedOfAllModels) {
    plant("model", {1, 2, 3});
    plant("another model", {4});
    open().touch({name(2), name(1)});
    DiskStore disk = open("model", room_for(3));
    EXPECT_EQ(names_in(listing(disk)), Names({name(1), name(2)}));
    EXPECT_TRUE(fs::exists(path(4, "another model")));

    DiskStore smaller = open("model", room_for(1));
    EXPECT_EQ(names_in(listing(smaller)), Names{name(1)});
    EXPECT_FALSE(fs::exists(layout.model_folder("another model")));
}

TEST_F(DiskStoreTest, WritesPushOutOwnStaleFilesBeforeAnotherModelsFreshOnes) {
    plant("model", {1});
    plant("another model", {2, 3});
    DiskStore disk = open("model", room_for(3));
    ASSERT_TRUE(write(disk, 4));
    EXPECT_FALSE(fs::exists(path(1)));
    EXPECT_TRUE(fs::exists(path(3, "another model")));
}

TEST_F(DiskStoreTest, WritesPushOutOtherModelsBeforeFilesInUse) {
    plant("model", {1});
    plant("another model", {2, 3});
    DiskStore disk = open("model", room_for(3));
    disk.changed_listing(false);
    disk.touch({name(1)});
    ASSERT_TRUE(write(disk, 4));
    EXPECT_TRUE(fs::exists(path(1)) && fs::exists(path(3, "another model")));
    EXPECT_FALSE(fs::exists(path(2, "another model")));

    ASSERT_TRUE(write(disk, 5) && write(disk, 6));
    EXPECT_EQ(layout.state_files().size(), 3);
    EXPECT_TRUE(eventually([&] { return names_in(listing(disk)) == Names({name(4), name(5), name(6)}); }));
}

TEST_F(DiskStoreTest, AFileIsNewerThanWhatWasUsedJustBeforeIt) {
    plant("model", {1});
    DiskStore disk = open();
    for (int number = 2; number < 50; ++number) {
        disk.touch({name(1)});
        ASSERT_TRUE(write(disk, number));
        ASSERT_GE(modified(path(number)), modified(path(1)));
    }
}

TEST_F(DiskStoreTest, AFolderThatCannotBeMadeTakesNoWrites) {
    overwrite(layout.root(), "a file");
    DiskStore disk = open();
    EXPECT_FALSE(disk.takes_writes() || write(disk, 1));
    EXPECT_EQ(disk.read(name(1)).get().state, nullptr);
}

#ifdef _WIN32

TEST_F(DiskStoreTest, FilesArePrivate) {
    plant("model", {1});
    int entries = 0;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(home.path)) {
        PSECURITY_DESCRIPTOR rights = nullptr;
        ASSERT_EQ(GetNamedSecurityInfoW(entry.path().c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, nullptr,
                                        nullptr, nullptr, nullptr, &rights),
                  ERROR_SUCCESS);
        char* text = nullptr;
        ASSERT_TRUE(ConvertSecurityDescriptorToStringSecurityDescriptorA(rights, SDDL_REVISION_1,
                                                                         DACL_SECURITY_INFORMATION, &text, nullptr));
        // These stand for everyone, for all users, and for those who have signed in.
        for (const char* group : {";WD)", ";BU)", ";AU)"}) EXPECT_FALSE(contains(text, group)) << entry << text;
        LocalFree(text);
        LocalFree(rights);
        ++entries;
    }
    EXPECT_EQ(entries, 5);
}

TEST_F(DiskStoreTest, OnlyAbandonedTemporariesAreRemoved) {
    plant("model", {1});
    const fs::path abandoned = path(2) += ".tmp-abcdef";
    const fs::path in_progress = path(3) += ".tmp-abcdef";
    for (const fs::path& file : {abandoned, in_progress}) {
        overwrite(file, "half");
        fs::last_write_time(file, planted);
    }
    HANDLE writer = CreateFileW(in_progress.c_str(), GENERIC_WRITE, 0, nullptr, OPEN_EXISTING, 0, nullptr);
    open();
    CloseHandle(writer);
    EXPECT_FALSE(fs::exists(abandoned));
    EXPECT_TRUE(fs::exists(in_progress));
}

#else

TEST_F(DiskStoreTest, FilesArePrivateWhateverTheUmask) {
    for (const mode_t mask : {0U, 0777U}) {
        fs::remove_all(layout.root());
        const mode_t before = umask(mask);
        plant("model", {1});
        umask(before);
        int entries = 0;
        for (const fs::directory_entry& entry : fs::recursive_directory_iterator(home.path)) {
            EXPECT_EQ(entry.status().permissions(), static_cast<fs::perms>(entry.is_directory() ? 0700 : 0600));
            ++entries;
        }
        EXPECT_EQ(entries, 5);
    }
}

TEST_F(DiskStoreTest, AFileThatCouldNotBeOpenedIsNotRemoved) {
    plant("model", {1});
    {
        DiskStore disk = open();
        rlimit before{};
        getrlimit(RLIMIT_NOFILE, &before);
        const rlimit none{.rlim_cur = 0, .rlim_max = before.rlim_max};
        setrlimit(RLIMIT_NOFILE, &none);
        const Loaded loaded = disk.read(name(1)).get();
        setrlimit(RLIMIT_NOFILE, &before);
        EXPECT_EQ(loaded.state, nullptr);
        disk.remove(name(1));
    }
    EXPECT_TRUE(fs::exists(path(1)));
}

TEST_F(DiskStoreTest, OnlyAbandonedTemporariesAreRemoved) {
    plant("model", {1});
    const std::string abandoned = path(2).string() + ".tmp-abcdef";
    const std::string in_progress = path(3).string() + ".tmp-abcdef";
    overwrite(abandoned, "half");
    overwrite(in_progress, "half");
    const int writer = ::open(in_progress.c_str(), O_WRONLY);
    ASSERT_EQ(flock(writer, LOCK_EX), 0);
    open();
    close(writer);
    EXPECT_FALSE(fs::exists(abandoned));
    EXPECT_TRUE(fs::exists(in_progress));
}

TEST_F(DiskStoreTest, AFailedWriteLeavesNothingAndPausesOnlyWrites) {
    plant("model", {1});
    DiskStore disk = open();
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit small{.rlim_cur = kFixedBytes + 10, .rlim_max = before.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    const bool written = write(disk, 2);
    setrlimit(RLIMIT_FSIZE, &before);

    EXPECT_FALSE(written || disk.takes_writes() || write(disk, 3));
    EXPECT_EQ(names_in(listing(disk)), Names{name(1)});
    EXPECT_EQ(std::distance(fs::directory_iterator(layout.model_folder("model")), {}), 2);
    EXPECT_NE(disk.read(name(1)).get().state, nullptr);
}

#endif

}  // namespace
}  // namespace reprise::store
