#include "sources/discovery.hpp"

#include <gtest/gtest.h>

#include "sources/hdf5/shard_index.hpp"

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

TEST(Discovery, GuessesDatasetsOnlyWhenOneAnswerStandsOut) {
  const auto guess = [](const std::vector<ArrayInfo>& datasets) {
    const DatasetNames names = guess_datasets(datasets, {});
    return names.input + " " + names.target;
  };
  EXPECT_EQ(guess({{"a", {9}}, {"b", {9, 4}}}), "b a");
  EXPECT_EQ(guess({{"ids", {9}}, {"X", {9, 4}}, {"g/y", {9, 8}}}), "X g/y");
  EXPECT_EQ(guess({{"mean", {4}}, {"images", {9, 4}}, {"kind", {9}}}), "images kind");
  EXPECT_THROW(guess({{"a", {9, 4}}, {"b", {9, 4}}}), InputError);
  EXPECT_THROW(guess({{"a", {9, 4}}, {"b", {8}}}), InputError);
  EXPECT_THROW(guess({{"train/x", {9, 4}}, {"train/y", {9}}, {"test/x", {3, 4}}, {"test/y", {3}}}),
               InputError);
}

}  // namespace
}  // namespace stint
