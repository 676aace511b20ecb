#pragma once

#include "stint/report/run_story.hpp"

namespace stint {

/// One HTML page that needs no other file. There must be a story.
std::string report_page(const std::vector<RunStory>& stories);

/// Whether the text starts as such a page does.
bool is_report_page(std::string_view text);

}  // namespace stint
