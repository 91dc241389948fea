// What the three chat APIs read alike.
#pragma once

#include <functional>

#include "api/images.h"

namespace reprise::api {

// Gives the text of a part whose type only one API has.
using PartReader = std::function<std::optional<std::string>(const Field&)>;

std::string read_part(const Field& part, const PartReader& other = nullptr);
// Texts are joined by line ends.
void append_part(std::string& text, const std::string& part);
// A string, or parts.
std::string read_text(const Field& content, const PartReader& other = nullptr);
// A tool's result. The model is told of a part that it cannot read: a refusal would end the agent's session for good.
std::string read_result(const Field& content, const PartReader& other = nullptr);
// "developer" is "system" to templates.
std::string read_role(const Field& message);

std::string read_tool_name(const Field& tool);
// Empty if the tool has none.
Json read_schema(const Field& tool, std::string_view name);

// Collects tools in OpenAI's form.
class ToolList {
public:
    void add(const std::string& name, const std::string& description, const Json& parameters);
    // From an object with `name`, `description` and a schema.
    void add_from(const Field& tool, std::string_view schema_field);
    // The definition of one, or else its name.
    std::string describe(const std::string& name) const;
    std::string text() const { return tools_.empty() ? "" : to_text(tools_); }

private:
    Json tools_;
};

// All but its messages and tools. `variables` come from the API's own fields, and `chat_template_kwargs` overrides
// them.
chat::Conversation begin_conversation(const Call& call, Json variables);
// The template's variables for a level of effort, which may be empty.
Json effort_variables(const std::string& effort);

// Adds the fields on reasoning to those of every route.
generate::ReplySettings read_chat_settings(const Call& call);
// OpenAI's. `name_of` gives the name of a tool that the choice refers to.
void read_tool_choice(const Field& body, const std::function<std::string(const Field&)>& name_of,
                      grammar::Demands& demands);

}  // namespace reprise::api
