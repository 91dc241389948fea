#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "base/errors.h"
#include "chat/json.h"

namespace reprise::api {

// A complaint about a field. `for_log` says the same without any text of the request.
class InvalidField : public InvalidInput {
public:
    InvalidField(const std::string& message, std::string without_text)
        : InvalidInput(message), for_log(std::move(without_text)) {}

    std::string for_log;
};

// A value in a request, with its place there, so that every complaint names the field. Complaints are InvalidField.
// A field that is null counts as absent. The JSON must outlive it.
class Field {
public:
    Field(const Json& value, std::string path) : value_(&value), path_(std::move(path)) {}

    const Json& json() const { return *value_; }
    std::string describe(std::string_view complaint) const;
    // The complaint may quote the value, so the log gets only the field's name.
    [[noreturn]] void reject(std::string_view complaint) const;
    // A literal quotes nothing, so the log gets all of it.
    template <std::size_t Size>
    [[noreturn]] void reject(const char (&complaint)[Size]) const {  // NOLINT(modernize-avoid-c-arrays)
        throw InvalidField(describe(complaint), describe(complaint));
    }
    // For code that says what is wrong with a value, but not where.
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
