// Lists for people to read.
#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace reprise::cli {

struct Column {
    std::string title;
    bool is_numeric = false;  // Numbers are aligned on the right.
};

using TableRow = std::vector<std::string>;

// A row may have fewer cells than there are columns.
void print_table(std::ostream& out, const std::vector<Column>& columns, std::vector<TableRow> rows);

// A name as it has to be typed: in quotes if it has a space or the like, and with its control characters escaped.
std::string as_typed(const std::string& name);

}  // namespace reprise::cli
