#include "cli/table.h"

#include <fmt/ostream.h>

#include <algorithm>

#include "base/text.h"

namespace reprise::cli {

void print_table(std::ostream& out, const std::vector<Column>& columns, std::vector<TableRow> rows) {
    TableRow titles;
    std::ranges::transform(columns, std::back_inserter(titles), &Column::title);
    rows.insert(rows.begin(), titles);
    std::vector<std::size_t> widths(columns.size());
    for (const TableRow& row : rows) {
        for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    for (const TableRow& row : rows) {
        std::string line;
        for (std::size_t i = 0; i < row.size(); ++i) {
            line += columns[i].is_numeric ? fmt::format("{:>{}}  ", row[i], widths[i])
                                          : fmt::format("{:<{}}  ", row[i], widths[i]);
        }
        fmt::print(out, "{}\n", trim_right(line));
    }
}

std::string as_typed(const std::string& name) {
    if (std::ranges::any_of(name, [](unsigned char c) { return c < ' '; })) return fmt::format("{:?}", name);
    if (name.find_first_of(" \"'$`!&;|<>()[]{}*?#") == std::string::npos) return name;
    // Only double quotes work in every shell, but they let variables and commands through.
    if (name.find_first_of("\"$`!") == std::string::npos) return fmt::format("\"{}\"", name);
    std::string quoted = "'";
    for (const char c : name) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
    return quoted + "'";
}

}  // namespace reprise::cli
