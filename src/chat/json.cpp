#include "chat/json.h"

#include <reprise_rust.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include "base/errors.h"
#include "base/text.h"

namespace reprise {
namespace {

constexpr std::size_t kDeepest = 100;  // The template engine takes 128.
constexpr int kMaxKeys = 10000;        // Ordered keys take quadratic time.
constexpr int kMaxValues = 2'000'000;  // Each takes up to 100 bytes of memory, and as little as 2 of text.
constexpr std::size_t kEscapeSize = 6;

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

// The value of the escape at `at`, if that is of the form \uXXXX.
unsigned escaped_unit(std::string_view text, std::size_t at) {
    const std::string_view escape = text.substr(std::min(at, text.size()), kEscapeSize);
    unsigned unit = 0;
    if (escape.size() < kEscapeSize || !escape.starts_with("\\u")) return 0;
    const char* end = escape.data() + kEscapeSize;
    return std::from_chars(escape.data() + 2, end, unit, 16).ptr == end ? unit : 0;
}

// A client that counts in UTF-16 may cut a text inside an emoji. Each half that stands alone becomes U+FFFD.
std::string without_lone_surrogates(std::string_view text) {
    const auto half_at = [&](std::size_t at) { return escaped_unit(text, at) & ~0x3FFU; };
    constexpr unsigned kFirstHalf = 0xD800;
    constexpr unsigned kSecondHalf = 0xDC00;
    std::string mended(text);
    for (std::size_t at = text.find('\\'); at != std::string_view::npos; at = text.find('\\', at + 2)) {
        if (half_at(at) == kFirstHalf && half_at(at + kEscapeSize) == kSecondHalf) {
            at += kEscapeSize;
        } else if (half_at(at) == kFirstHalf || half_at(at) == kSecondHalf) {
            mended.replace(at, kEscapeSize, "\\ufffd");
        }
    }
    return mended;
}

// Builds a document from the reader's values. Those that still wait for their container lie on a stack.
struct Builder {
    std::vector<Json> stack;
    bool is_out_of_memory = false;

    Json pop_array(std::size_t size) {
        const auto first = stack.end() - static_cast<std::ptrdiff_t>(size);
        Json::array_t items(std::make_move_iterator(first), std::make_move_iterator(stack.end()));
        stack.erase(first, stack.end());
        return items;
    }

    Json pop_object(std::size_t size) {
        const auto first = stack.end() - static_cast<std::ptrdiff_t>(2 * size);
        Json::object_t members;
        members.reserve(size);  // Growing would copy every value, and so a request's messages.
        for (auto key = first; key != stack.end(); key += 2) members[key->get_ref<std::string&>()] = std::move(key[1]);
        stack.erase(first, stack.end());
        return members;
    }

    Json make(RepriseJsonKind kind, const void* value, std::size_t size) {
        switch (kind) {
            case RepriseJsonKind::boolean: return *static_cast<const bool*>(value);
            case RepriseJsonKind::natural: return *static_cast<const std::uint64_t*>(value);
            case RepriseJsonKind::integer: return *static_cast<const std::int64_t*>(value);
            case RepriseJsonKind::real: return *static_cast<const double*>(value);
            case RepriseJsonKind::string: return std::string(static_cast<const char*>(value), size);
            case RepriseJsonKind::array: return pop_array(size);
            case RepriseJsonKind::object: return pop_object(size);
            default: return nullptr;
        }
    }

    // An exception must not cross the reader.
    static void receive(void* target, RepriseJsonKind kind, const void* value, std::size_t size) {
        Builder& self = *static_cast<Builder*>(target);
        try {
            if (!self.is_out_of_memory) self.stack.push_back(self.make(kind, value, size));
        } catch (const std::bad_alloc&) {
            self.is_out_of_memory = true;
        }
    }
};

}  // namespace

// Uses serde_json, since nlohmann's parser took a quarter of the time of a long cached request.
Json parse_json(std::string_view text) {
    limit_structure(text);
    text = without_byte_order_mark(text);
    Builder builder;
    const auto read = [&](std::string_view json) {
        builder = {};
        return reprise_json_read(json.data(), json.size(), Builder::receive, &builder);
    };
    const bool is_json = read(text) || (contains(text, "\\u") && read(without_lone_surrogates(text)));
    if (builder.is_out_of_memory) throw std::bad_alloc();
    if (!is_json) throw InvalidInput("invalid JSON: " + builder.stack.back().get<std::string>());
    return std::move(builder.stack.back());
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
