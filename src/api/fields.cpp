#include "api/fields.h"

#include <fmt/format.h>

#include <cmath>

#include "base/errors.h"

namespace reprise::api {

std::string Field::describe(std::string_view complaint) const {
    return path_.empty() ? fmt::format("the JSON body {}", complaint) : fmt::format("'{}' {}", path_, complaint);
}

void Field::reject(std::string_view complaint) const {
    // These fields hold only names of settings, so their values are safe to log.
    const bool is_harmless = path_.starts_with("samplers") || path_ == "reasoning_format";
    throw InvalidField(describe(complaint), describe(is_harmless ? complaint : "is not valid"));
}

std::string Field::path_of(std::string_view name) const {
    return path_.empty() ? std::string(name) : fmt::format("{}.{}", path_, name);
}

std::optional<Field> Field::find(std::string_view name) const {
    const auto found = object().find(name);
    if (found == value_->end() || found->is_null()) return std::nullopt;
    return Field(*found, path_of(name));
}

Field Field::at(std::string_view name) const {
    if (auto field = find(name)) return *field;
    Field(*value_, path_of(name)).reject("is required");
}

bool Field::flag(std::string_view name, bool otherwise) const {
    const auto field = find(name);
    return field ? field->boolean() : otherwise;
}

std::string Field::text_or_empty(std::string_view name) const {
    const auto field = find(name);
    return field ? field->text() : "";
}

bool Field::boolean() const {
    if (!value_->is_boolean()) reject("must be true or false");
    return value_->get<bool>();
}

double Field::number() const {
    if (!value_->is_number()) reject("must be a number");
    return value_->get<double>();
}

int Field::integer(int lowest, int highest) const {
    const double value = number();
    if (value != std::trunc(value) || value < lowest || value > highest) {
        const std::string message =
            describe(fmt::format("must be a whole number from {} to {}, not {}", lowest, highest, value));
        throw InvalidField(message, message);
    }
    return static_cast<int>(value);
}

const std::string& Field::text() const {
    if (!value_->is_string()) reject("must be a string");
    return value_->get_ref<const std::string&>();
}

const Json& Field::object() const {
    if (!value_->is_object()) reject("must be an object");
    return *value_;
}

std::vector<Field> Field::items() const {
    if (!value_->is_array()) reject("must be an array");
    std::vector<Field> items;
    items.reserve(value_->size());
    for (const Json& item : *value_) items.emplace_back(item, fmt::format("{}[{}]", path_, items.size()));
    return items;
}

std::vector<std::string> Field::texts() const {
    std::vector<std::string> texts;
    for (const Field& item : items()) texts.push_back(item.text());
    return texts;
}

}  // namespace reprise::api
