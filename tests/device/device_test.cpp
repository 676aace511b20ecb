// The kernels and copies of the device under test, against values that plain loops give.

#include <gtest/gtest.h>

#include <limits>

#include "checkpoint/snapshot.hpp"
#include "device/uploader.hpp"
#include "optim/tensor_norms.hpp"
#include "support/device_values.hpp"
#include "support/memory_file_system.hpp"
#include "support/mpi_test.hpp"

namespace stint {
namespace {

using Limits = std::numeric_limits<float>;

class OnDevice : public testing::Test {
 protected:
  template <typename T>
  auto read(const Buffer<T>& buffer) const {
    return read_back(device, buffer.span());
  }

  Device& device = test_transport().device();
};

TEST_F(OnDevice, OneBadValueAnywhereRaisesTheFlag) {
  const auto flag_for = [&](int64_t place, float value) {
    std::vector<float> values((2 * kernels::kChunk) + 3, -Limits::max());
    values[place] = value;
    const Buffer<float> checked = device.buffer_of(values);
    const Buffer<uint64_t> flag = device.buffer<uint64_t>(1);
    device.run(kernels::FiniteCheck{checked.data(), checked.size(), flag.data()});
    return read(flag)[0];
  };
  EXPECT_EQ(flag_for(0, Limits::denorm_min()), 0);
  for (const int64_t place :
       {int64_t{0}, int64_t{257}, kernels::kChunk, (2 * kernels::kChunk) + 2}) {
    for (const float bad : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()})
      EXPECT_EQ(flag_for(place, bad), 1) << place;
  }
}

TEST_F(OnDevice, BytesAreDividedExactly) {
  std::vector<uint8_t> bytes(5000);
  std::vector<float> expected(bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = i % 256;
    expected[i] = static_cast<float>(bytes[i]) / 255;
  }
  const Buffer<uint8_t> from = device.buffer_of(bytes);
  const Buffer<float> to = device.buffer<float>(from.size());
  device.run(kernels::UnitFloats{from.data(), to.data(), to.size()});
  EXPECT_EQ(read(to), expected);
}

TEST_F(OnDevice, AStatisticWithOneBadChangeIsDroppedWhole) {
  const Buffer<Range> statistics = device.buffer_of<Range>({{0, 2}, {3, 5}});
  const Buffer<float> before = device.buffer_of<float>({1, 2, 0, 3, 4});
  const Buffer<float> after = device.buffer_of<float>({3, 1, 9, 5, Limits::quiet_NaN()});
  const Buffer<float> changes = device.buffer<float>(5);
  const Buffer<uint64_t> flags = device.buffer<uint64_t>(3);
  device.run(kernels::StatisticChanges{statistics.data(), 2, before.data(), after.data(), 0.5F,
                                       changes.data(), flags.data()});
  device.run(
      kernels::DropChanges{statistics.data(), 2, flags.data(), changes.data(), flags.data() + 2});
  EXPECT_EQ(read(changes), (std::vector<float>{1, -0.5, 0, 0, 0}));
  EXPECT_EQ(read(flags), (std::vector<uint64_t>{0, 1, 1}));
}

TEST_F(OnDevice, ScoresCountTiesAsArgmaxDoes) {
  const Buffer<float> scores =
      device.buffer_of<float>({2, 2, 0, 2, 2, 0, 0, 1, Limits::quiet_NaN()});
  const Buffer<int64_t> labels = device.buffer_of<int64_t>({0, 1, 2});
  const Buffer<float> targets = device.buffer_of<float>({1, 5, 2});
  const Buffer<kernels::Counts> partial = device.buffer<kernels::Counts>(2);
  const Buffer<kernels::Score> results = device.buffer<kernels::Score>(2);
  const Buffer<uint64_t> flags = device.buffer<uint64_t>(2);
  const Buffer<int32_t> places = device.buffer<int32_t>(3);
  device.run(kernels::PlaceLabels<1>{scores.data(), labels.data(), 3, 3, 1, places.data()});
  device.run(
      kernels::CountLabels{places.data(), labels.data(), 3, -100, nullptr, 3, 2, partial.data()});
  device.run(
      kernels::FoldScore{partial.data(), 2, 3, 1, results.data(), flags.data(), scores.data()});
  device.run(kernels::CountReals{scores.data(), targets.data(), 3, 2, partial.data()});
  device.run(kernels::FoldScore{partial.data(), 2, 3, 1, results.data() + 1, flags.data() + 1,
                                scores.data() + 8, nullptr, nullptr, 0, scores.data(),
                                targets.data()});
  const std::vector<kernels::Score> got = read(results);
  EXPECT_EQ(got[0].loss.value(), 2);
  EXPECT_EQ(got[0].counts.correct, 1);
  EXPECT_EQ(got[0].counts.top5, 2);
  EXPECT_EQ(got[1].counts.absolute_error, 1 + 3 + 2);
  EXPECT_EQ(got[1].place_of_best, 1);
  EXPECT_EQ(read(flags), (std::vector<uint64_t>{0, 1}));
}

TEST_F(OnDevice, ATeamFindsALabelsPlaceInAVocabulary) {
  constexpr int64_t kWords = 1000;
  std::vector<float> rows(3 * kWords);
  for (int64_t i = 0; i < 3 * kWords; ++i) rows[i] = static_cast<float>((i % kWords) >> 1);
  rows[(2 * kWords) + 999] = Limits::quiet_NaN();
  const Buffer<float> scores = device.buffer_of(rows);
  const Buffer<int64_t> labels = device.buffer_of<int64_t>({998, 301, 999});
  const Buffer<int32_t> places = device.buffer<int32_t>(3);
  device.run(kernels::PlaceLabels<kernels::kWideGroup>{scores.data(), labels.data(), 3, kWords, 1,
                                                       places.data()});
  EXPECT_EQ(read(places), (std::vector<int32_t>{0, 699, 5}));
}

TEST_F(OnDevice, NormsOfLargeAndEmptyTensorsAreExact) {
  constexpr int64_t kLarge = 2'000'003;
  FlatLayout layout;
  layout.append("small", {5});
  layout.append("large", {kLarge});
  layout.append("empty", {0});
  std::vector<kernels::OwnedRange> own;
  for (const Segment& segment : layout.segments())
    own.push_back({segment.elements, 0, std::ssize(own)});
  TensorNorms norms(device, layout, own, [](auto /*alone*/) {});
  const Buffer<float> twos = device.buffer_of(std::vector<float>(layout.size(), 2));
  const Buffer<float> threes = device.buffer_of(std::vector<float>(layout.size(), 3));
  EXPECT_EQ(read_back(device, norms.squares({twos.span(), threes.span()})),
            (std::vector<double>{20, 4 * kLarge, 0, 45, 9 * kLarge, 0}));
}

TEST_F(OnDevice, EachUploadIsReadBeforeItsBuffersAreUsedAgain) {
  constexpr int64_t kMessages = 7;
  constexpr int64_t kFloats = 1000;
  Uploader uploader(device, kFloats * sizeof(float));
  const Buffer<float> kept = device.buffer<float>(kMessages * kFloats);
  std::vector<float> expected;
  for (int64_t i = 0; i < kMessages; ++i) {
    std::vector<float> message = rough_values(kFloats, i);
    expected.insert(expected.end(), message.begin(), message.end());
    uploader.send(std::as_writable_bytes(std::span(message)));
    device.copy(std::span(reinterpret_cast<float*>(uploader.take()), kFloats),
                kept.span().subspan(i * kFloats));
  }
  EXPECT_EQ(read(kept), expected);
}

TEST_F(OnDevice, ASnapshotHoldsWhatWasComputedBeforeItAndNothingLater) {
  const std::vector<float> values = rough_values(3000, 1);
  const Buffer<float> source = device.buffer_of(values);
  const Buffer<float> live = device.buffer<float>(source.size());
  const Payload payload =
      Payload::of_tensors("file", {TensorRef::of_floats("x", {live.size()}, live.span())}, true);
  Snapshot snapshot(device);
  snapshot.reserve({payload});
  for (const bool goes_on : {false, true}) {
    device.copy(source.span(), live.span());
    snapshot.take({payload});
    if (goes_on) {
      device.order(Stream::kSave, Stream::kCompute);
      device.zero(live.span());
      device.synchronise();
    }
    MemoryFileSystem files;
    snapshot.write(files, "/");
    std::vector<float> saved(values.size());
    SafetensorsReader(files, "/file").read_floats("x", 0, saved);
    EXPECT_EQ(saved, values);
  }
}

}  // namespace
}  // namespace stint
