#include "hub/download.h"

#include <gtest/gtest.h>
#include <httplib.h>

#include <future>
#include <thread>

#include "base/text.h"
#include "hub/errors.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

// Behind a redirect, a file of ten bytes stalls after four until the test ends.
class StalledDownload : public ::testing::Test {
protected:
    void SetUp() override {
        server_.Get("/a", [](const auto& /*request*/, httplib::Response& response) { response.set_redirect("/b"); });
        server_.Get("/b", [this](const auto& /*request*/, httplib::Response& response) {
            response.set_content_provider(10, "text/plain", [this](auto /*offset*/, auto /*size*/, auto& sink) {
                sink.write("GGUF", 4);
                ended_.get_future().wait();
                return false;
            });
        });
        url_ = Url::parse("http://127.0.0.1:" + std::to_string(server_.bind_to_any_port("127.0.0.1")) + "/a");
        listener_ = std::jthread([this] { server_.listen_after_bind(); });
        server_.wait_until_ready();
    }

    void TearDown() override {
        ended_.set_value();
        server_.stop();
        fs::remove_all(folder_);
    }

    std::future<void> start(const std::stop_token& stop) const {
        return std::async(std::launch::async, [this, stop] {
            download({.url = url_, .destination = destination(), .name = "a"}, Web("", stop), [] { return false; });
        });
    }

    fs::path destination() const { return folder_ / "a"; }
    std::string received() const { return read_text_file(folder_ / "a.downloadInProgress"); }

private:
    fs::path folder_ = fs::temp_directory_path() / ("reprise-" + random_word(12));
    std::promise<void> ended_;
    httplib::Server server_;
    Url url_;
    std::jthread listener_;
};

TEST_F(StalledDownload, StopsAndKeepsWhatHasArrived) {
    constexpr std::chrono::seconds kPatience{60};  // Less than the silence that ends a transfer by itself.
    std::stop_source stop;            // NOLINT(misc-const-correctness): the standard lets only a mutable one stop
    std::stop_source stop_of_waiter;  // NOLINT(misc-const-correctness)
    std::future<void> running = start(stop.get_token());
    while (received().empty()) ASSERT_EQ(running.wait_for(std::chrono::milliseconds(5)), std::future_status::timeout);

    std::future<void> waiting = start(stop_of_waiter.get_token());
    stop_of_waiter.request_stop();
    EXPECT_THROW(waiting.get(), Stopped);

    stop.request_stop();
    EXPECT_EQ(running.wait_for(kPatience), std::future_status::ready);
    EXPECT_THROW(running.get(), Stopped);
    EXPECT_EQ(received(), "GGUF");
    EXPECT_FALSE(fs::exists(destination()));
}

}  // namespace
}  // namespace reprise::hub
