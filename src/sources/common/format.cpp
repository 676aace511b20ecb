#include "sources/common/format.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/checksum.hpp"
#include "base/text.hpp"
#include "data/data_identity.hpp"
#include "io/file_system.hpp"

namespace stint {

SideRequest SideRequest::of(const DataRequest& run, DataFiles files) {
  const DataConfig& data = run.config;
  return {run,         std::move(files), data.path,        data.input,
          data.target, data.labels,      data.num_samples, data.memory_budget};
}

int64_t SideRequest::rows_to_use(int64_t rows) const {
  if (rows == 0) throw AgreedError(path + " has no rows", ExitCode::kBadInput);
  if (first_rows <= rows) return first_rows.value_or(rows);
  throw AgreedError(fmt::format("--num-samples is {}, but {} has {}", first_rows.value_or(0), path,
                                counted(rows, "row")),
                    ExitCode::kBadInput);
}

DataSide side_of(const World& world, const SideRequest& request,
                 const std::function<std::shared_ptr<Source>()>& make) {
  constexpr int64_t kSampled = 8;
  DataSide side;
  world.all().agree_patiently([&] {
    side.source = make();
    side.schema = side.source->schema();
    side.rows = request.rows_to_use(side.source->size());
    Checksum digest;
    Checksum as_floats;
    Checksum inputs;
    Checksum targets;
    for (const Path& path : request.files.paths)
      digest.add(bytes_of(std::to_string(fingerprint_of(path))));
    for (int64_t i = 0; i < kSampled; ++i) {
      const WholeSample sample(*side.source, (side.rows - 1) / (kSampled - 1) * i);
      for (const auto& values : sample.fields) digest.add(values);
      add_inputs_as_floats(as_floats, side.schema, sample);
      as_floats.add(sample.fields.back());
      add_inputs_as_floats(inputs, side.schema, sample);
      add_as_floats(targets, side.schema.target().dtype, sample.fields.back());
    }
    side.identity = {{"rows", side.schema.inputs_text()},
                     {"shards",
                      {{{"name", request.path},
                        {"rows", side.rows},
                        {"digest", digest.hex()},
                        {"input_digest", inputs.hex()},
                        {"target_digest", targets.hex()},
                        {"float_digest", as_floats.hex()}}}}};
  });
  if (const std::string own = json_text(side.identity);
      world.all().any(world.all().broadcast(own) != own))
    throw AgreedError(request.path + " gives other samples on other ranks", ExitCode::kBadInput);
  return side;
}

DataSide index_side(const World& world, const SideRequest& request) {
  DataSide side = request.files.format->index(world, request);
  if (const auto* own = dynamic_cast<const LabelledSource*>(side.source.get()))
    side.class_names = own->targets().classes.names;
  return side;
}

std::vector<std::string> relative_names(const std::vector<Path>& paths) {
  std::string_view common = paths.front().native();
  for (const Path& path : paths) {
    common = common.substr(0, std::ranges::mismatch(common, path.native()).in1 - common.begin());
  }
  const size_t folder_length = common.rfind('/') + 1;
  std::vector<std::string> names;
  names.reserve(paths.size());
  for (const Path& path : paths) names.push_back(path.native().substr(folder_length));
  return names;
}

uint64_t fingerprint_of(const Path& file) {
  constexpr int64_t kPieces = 8;
  const auto open = open_input(file);
  Checksum checksum;
  checksum.add(bytes_of(std::to_string(open->size())));
  std::vector<std::byte> piece(std::min<int64_t>(4096, open->size()));
  for (int64_t i = 0; i < kPieces; ++i) {
    open->read((open->size() - std::ssize(piece)) * i / (kPieces - 1), piece);
    checksum.add(piece);
  }
  return checksum.short_form();
}

std::vector<Range> reading_pieces(int64_t rows, int64_t chunk_rows, int64_t row_bytes) {
  constexpr int64_t kBytesPerPiece = int64_t{16} << 20U;
  const int64_t step = divide_up(divide_up(kBytesPerPiece, row_bytes), chunk_rows) * chunk_rows;
  std::vector<Range> pieces;
  for (int64_t row = 0; row < rows; row += step)
    pieces.push_back({row, std::min(rows, row + step)});
  return pieces;
}

}  // namespace stint
