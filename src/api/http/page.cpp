#include "api/http/page.h"

#include <fmt/format.h>

#include <map>

#include "base/errors.h"

namespace reprise::api {
namespace {

using httplib::Request;
using httplib::Response;

// Whatever a model writes, the browser runs only the page's own files, and speaks only to this server.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

// By their paths, without the prefix.
const std::map<std::string_view, std::string_view>& own_files() {
    using std::string_view_literals::operator""sv;
    static const std::map<std::string_view, std::string_view> kFiles = {
#include "page_files.inc"
    };
    return kFiles;
}

std::string media_type_of(std::string_view path) {
    if (path.ends_with(".woff2")) return "font/woff2";
    static const std::map<std::string_view, std::string_view> kTypes = {{".html", "text/html"},
                                                                        {".css", "text/css"},
                                                                        {".js", "text/javascript"},
                                                                        {".svg", "image/svg+xml"},
                                                                        {".txt", "text/plain"}};
    return fmt::format("{}; charset=utf-8", kTypes.at(path.substr(path.rfind('.'))));
}

httplib::Server::Handler handler_for(std::string_view path) {
    return [bytes = own_files().at(path), type = media_type_of(path)](const Request& /*request*/, Response& response) {
        response.set_header("Content-Security-Policy", kPolicy);
        response.set_header("X-Content-Type-Options", "nosniff");
        response.set_header("X-DNS-Prefetch-Control", "off");  // Or the hosts of a reply's links would be looked up.
        response.set_header("Referrer-Policy", "no-referrer");
        response.set_header("Cache-Control", "no-cache");
        // A content provider keeps httplib from compressing the file again for each request.
        response.set_content_provider(bytes.size(), type,
                                      [bytes](std::size_t offset, std::size_t length, httplib::DataSink& sink) {
                                          const std::string_view part = bytes.substr(offset, length);
                                          return sink.write(part.data(), part.size());
                                      });
    };
}

void serve_own_page(const std::string& prefix, httplib::Server& server) {
    server.Get(prefix + "/", handler_for("/index.html"));
    for (const auto& [path, bytes] : own_files()) server.Get(prefix + std::string(path), handler_for(path));
    if (prefix.empty()) return;
    // The page's addresses are relative, so its own must end in a slash.
    server.Get(prefix, [target = "." + prefix.substr(prefix.rfind('/')) + "/"](
                           const Request& /*request*/, Response& response) { response.set_redirect(target); });
}

}  // namespace

void serve_page(const Settings& settings, httplib::Server& server) {
    if (!settings.serves_files) return;
    const std::string folder = settings.static_files.string();
    if (folder.empty()) {
        serve_own_page(settings.prefix, server);
    } else if (!server.set_mount_point(settings.prefix + "/", folder)) {
        throw InvalidInput(fmt::format("--path: {} is not a folder", folder));
    }
}

bool opens_page(const Settings& settings, std::string_view path) {
    if (!settings.serves_files || !path.starts_with(settings.prefix)) return false;
    path.remove_prefix(settings.prefix.size());
    if (path == "/" || path == "/index.html") return true;
    return settings.static_files.empty() && (path.empty() || own_files().contains(path));
}

}  // namespace reprise::api
