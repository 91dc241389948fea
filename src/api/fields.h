#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "base/errors.h"
#include "chat/json.h"

namespace reprise::api {

// A validation error for one field. `for_log` is the message without any text from the request.
class InvalidField : public InvalidInput {
public:
    InvalidField(const std::string& message, std::string without_text)
        : InvalidInput(message), for_log(std::move(without_text)) {}

    std::string for_log;
};

// A JSON value of a request together with its path, so that every InvalidField names the field. A null field counts as
// absent. The JSON is not owned, and must outlive this.
class Field {
public:
    Field(const Json& value, std::string path) : value_(&value), path_(std::move(path)) {}

    const Json& json() const { return *value_; }
    std::string describe(std::string_view complaint) const;
    // The complaint may quote the value, so the log gets only the field's name.
    [[noreturn]] void reject(std::string_view complaint) const;
    // A string literal cannot quote the request, so this overload logs the whole complaint.
    template <std::size_t Size>
    [[noreturn]] void reject(const char (&complaint)[Size]) const {  // NOLINT(modernize-avoid-c-arrays)
        throw InvalidField(describe(complaint), describe(complaint));
    }
    // Runs `read`, and adds this field's path to any InvalidInput that it throws.
    template <class Read>
    void naming(const Read& read) const {
        try {
            read();
        } catch (const InvalidInput& error) {
            reject(error.what());
        }
    }

    // These need an object.
    std::optional<Field> find(std::string_view name) const;
    Field at(std::string_view name) const;
    bool flag(std::string_view name, bool otherwise) const;
    std::string text_or_empty(std::string_view name) const;

    bool boolean() const;
    double number() const;
    int integer(int lowest, int highest = std::numeric_limits<int>::max()) const;
    const std::string& text() const;
    const Json& object() const;
    std::vector<Field> items() const;
    std::vector<std::string> texts() const;

private:
    std::string path_of(std::string_view name) const;

    const Json* value_;
    std::string path_;
};

}  // namespace reprise::api
