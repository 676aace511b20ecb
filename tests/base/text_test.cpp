#include "base/text.hpp"

#include <gtest/gtest.h>

#include <algorithm>

namespace stint {
namespace {

TEST(Text, DurationsReadAsPeopleAndSlurmWriteThem) {
  const std::vector<std::pair<std::string, double>> cases{
      {"90s", 90},         {"15m", 900},          {"2.5h", 9000},     {"500ms", 0.5},
      {"2d", 172800},      {"10:30", 630},        {"01:00:05", 3605}, {"1-12", 129600},
      {"1-12:30", 131400}, {"1-12:00:07", 129607}};
  for (const auto& [text, seconds] : cases) {
    EXPECT_EQ(parse_duration(text), seconds) << text;
    EXPECT_EQ(parse_duration(duration_text(seconds)), seconds) << text;
  }
  for (const char* bad :
       {"", "90", "1.5", "-5s", "5x", "s", "1:2:3:4", "1-2-3", "-1:00", "nans", "1:"}) {
    EXPECT_EQ(parse_duration(bad), std::nullopt) << bad;
  }
}

TEST(Text, CountsTakeTheirPlural) {
  EXPECT_EQ(counted(1, "launch"), "1 launch");
  EXPECT_EQ(counted(2, "launch"), "2 launches");
  EXPECT_EQ(counted(0, "rank"), "0 ranks");
}

TEST(Text, SizesNeedAUnit) {
  EXPECT_EQ(parse_size("512M"), 512 << 20);
  EXPECT_EQ(parse_size("1.5 GiB"), 1536 << 20);
  EXPECT_EQ(parse_size("4gb"), int64_t{4} << 30);
  EXPECT_EQ(size_text(1536 << 20), "1536M");
  EXPECT_EQ(parse_size(size_text(1001)), 1001);
  for (const char* bad : {"4", "G", "-1G", "4X", "1e30T"})
    EXPECT_EQ(parse_size(bad), std::nullopt) << bad;
}

TEST(Text, NumbersAreReadWholeOrNotAtAll) {
  EXPECT_EQ(parse_integer("1e12"), 1'000'000'000'000);
  EXPECT_EQ(parse_integer("10_000"), 10'000);
  EXPECT_EQ(parse_real(" 1e-3 "), 0.001);
  for (const char* bad : {"", "1.5", "12abc", "1e30"})
    EXPECT_EQ(parse_integer(bad), std::nullopt) << bad;
  for (const char* bad : {"nan", "inf", "1e999", "0,5"})
    EXPECT_EQ(parse_real(bad), std::nullopt) << bad;
}

TEST(Text, NaturalOrderComparesDigitsByValue) {
  const std::vector<std::string> sorted{"a", "a0", "a02", "a2", "a2b", "a10", "a100", "b1"};
  std::vector<std::string> names(sorted.rbegin(), sorted.rend());
  std::ranges::sort(names, natural_less);
  EXPECT_EQ(names, sorted);
}

TEST(Text, NearestNameMendsTyposAndShortForms) {
  const std::vector<std::string> names{"epochs", "batch-size", "global-batch-size", "lr", "eps"};
  EXPECT_EQ(nearest_name("epohcs", names), "epochs");
  EXPECT_EQ(nearest_name("batch", names), "batch-size");
}

}  // namespace
}  // namespace stint
