#include "sources/discovery.hpp"

#include <gtest/gtest.h>

namespace stint {
namespace {

using Words = std::vector<std::string>;

TEST(Discovery, ExpandsBracesAsAShellDoes) {
  EXPECT_EQ(expand_braces("s{08..10}.h5"), (Words{"s08.h5", "s09.h5", "s10.h5"}));
  EXPECT_EQ(expand_braces("{a,b}/{9..10}"), (Words{"a/9", "a/10", "b/9", "b/10"}));
  EXPECT_EQ(expand_braces("{plain}/}{"), (Words{"{plain}/}{"}));
  EXPECT_THROW(expand_braces("{0..99999999999}"), InputError);
  EXPECT_THROW(expand_braces("{0..9999}{0..9999}"), InputError);
}

TEST(Discovery, NamesAreRelativeToTheCommonFolder) {
  EXPECT_EQ(relative_names({"/d/part1/a.h5", "/d/part2/a.h5"}),
            (Words{"part1/a.h5", "part2/a.h5"}));
  EXPECT_EQ(relative_names({"/d/only.h5"}), (Words{"only.h5"}));
}

}  // namespace
}  // namespace stint
