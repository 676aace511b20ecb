#pragma once

#include <string>
#include <vector>

namespace stint {

using Row = std::vector<std::string>;

/// One line of text, whatever a name or a message holds.
std::string printable(std::string text);

/// Prints the rows in aligned columns, with every cell made printable.
void print_table(const std::vector<Row>& rows);

}  // namespace stint
