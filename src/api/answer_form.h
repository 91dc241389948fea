#pragma once

#include "api/fields.h"
#include "grammar/demands.h"

namespace reprise::api {

// The grammar or JSON schema that a request asks for, in the fields of any API. Fields that contradict each other are
// refused by name.
grammar::Demands read_answer_form(const Field& body);

}  // namespace reprise::api
