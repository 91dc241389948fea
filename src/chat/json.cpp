#include "chat/json.h"

#include <yyjson.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/errors.h"

namespace reprise {
namespace {

constexpr std::size_t kDeepest = 100;  // The template engine takes 128.
constexpr int kMaxKeys = 10000;        // Ordered keys take quadratic time.
constexpr int kMaxValues = 2'000'000;  // Each takes up to 100 bytes of memory, and as little as 2 of text.

// The place of the quote that closes the string at `start`, or the end of the text.
std::size_t string_end(std::string_view text, std::size_t start) {
    for (std::size_t end = start; (end = text.find('"', end + 1)) != std::string_view::npos;) {
        const std::size_t backslashes = end - 1 - text.find_last_not_of('\\', end - 1);
        if (backslashes % 2 == 0) return end;
    }
    return text.size();
}

// Runs before parsing, so that a hostile text is refused before it costs any memory.
void limit_structure(std::string_view text) {
    std::vector<int> keys = {0};  // For each open container, and the top level.
    int values = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const char c = text[i];
        if (c == '"') i = string_end(text, i);
        if (c == '[' || c == '{') keys.push_back(0);
        if ((c == ']' || c == '}') && keys.size() > 1) keys.pop_back();
        if (keys.size() > kDeepest + 1) {
            throw InvalidInput("the JSON is nested more than " + std::to_string(kDeepest) + " levels deep");
        }
        if ((c == ',' || c == '[' || c == '{') && ++values > kMaxValues) {
            throw InvalidInput("the JSON has more than " + std::to_string(kMaxValues) + " values");
        }
        if (c == ':' && ++keys.back() > kMaxKeys) {
            throw InvalidInput("a JSON object has more than " + std::to_string(kMaxKeys) + " keys");
        }
    }
}

std::string string_of(yyjson_val* value) { return {yyjson_get_str(value), yyjson_get_len(value)}; }

Json converted(yyjson_val* value) {  // NOLINT(misc-no-recursion): the depth is limited first
    if (yyjson_is_str(value)) return string_of(value);
    if (yyjson_is_uint(value)) return yyjson_get_uint(value);
    if (yyjson_is_sint(value)) return yyjson_get_sint(value);
    if (yyjson_is_real(value)) return yyjson_get_real(value);
    if (yyjson_is_bool(value)) return yyjson_get_bool(value);
    if (yyjson_is_null(value)) return nullptr;
    if (yyjson_is_arr(value)) {
        Json::array_t items;
        yyjson_arr_iter next = yyjson_arr_iter_with(value);
        while (yyjson_val* item = yyjson_arr_iter_next(&next)) items.push_back(converted(item));
        return items;
    }
    Json::object_t members;
    members.reserve(yyjson_obj_size(value));  // Growing would copy every value, and so a request's messages.
    yyjson_obj_iter next = yyjson_obj_iter_with(value);
    while (yyjson_val* key = yyjson_obj_iter_next(&next))
        members[string_of(key)] = converted(yyjson_obj_iter_get_val(key));
    return members;
}

}  // namespace

// Uses yyjson, since nlohmann's parser took a quarter of the time of a long cached request.
Json parse_json(std::string_view text) {
    limit_structure(text);
    yyjson_read_err error{};
    // yyjson writes to the text only with its in-situ flag.
    const std::unique_ptr<yyjson_doc, void (*)(yyjson_doc*)> document(
        yyjson_read_opts(const_cast<char*>(text.data()), text.size(), YYJSON_READ_ALLOW_BOM, nullptr, &error),
        yyjson_doc_free);
    if (!document)
        throw InvalidInput(std::string("invalid JSON: ") + error.msg + ", at byte " + std::to_string(error.pos));
    return converted(yyjson_doc_get_root(document.get()));
}

std::optional<Json> try_parse_json(std::string_view text) {
    try {
        return parse_json(text);
    } catch (const InvalidInput&) {
        return std::nullopt;
    }
}

std::string as_sent(const std::string& text) { return Json::parse(to_text(text)); }

std::string canonical_text(const Json& value) {  // NOLINT(misc-no-recursion): parsing has limited the depth
    constexpr double kLargestExact = 9e15;
    const double number = value.is_number_float() ? value.get<double>() : NAN;
    if (number == std::trunc(number) && std::abs(number) < kLargestExact) return std::to_string(std::llround(number));
    if (!value.is_structured()) return to_text(value);
    std::vector<std::string> members;
    for (const auto& [key, item] : value.items()) members.push_back(to_text(key) + ":" + canonical_text(item) + ",");
    std::ranges::sort(members);
    std::string text = value.is_array() ? "[" : "{";
    for (const std::string& entry : members) text += entry;
    return text + "}";
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace reprise
