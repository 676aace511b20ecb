#include <fmt/format.h>

#include "base/phase.hpp"
#include "base/text.hpp"
#include "data/data_identity.hpp"
#include "io/file_system.hpp"
#include "sources/hdf5/column.hpp"
#include "sources/hdf5/memory_source.hpp"
#include "sources/hdf5/shard_index.hpp"
#include "sources/hdf5/sorted_data.hpp"
#include "sources/hdf5/streaming_source.hpp"

namespace stint {
namespace {

std::string float_digest(const Source& source, Range rows) {
  Checksum digest;
  std::vector<std::byte> targets;
  for (int64_t row = rows.begin; row < rows.end; ++row, note_progress()) {
    const WholeSample sample(source, row);
    add_inputs_as_floats(digest, source.schema(), sample);
    targets.insert(targets.end(), sample.fields.back().begin(), sample.fields.back().end());
  }
  digest.add(targets);
  return fmt::format("{:016x}", digest.short_form());
}

/// The first launch decides, since the order of the samples follows from it.
void choose_pieces(const World& world, const SideRequest& request, const Column& inputs,
                   const Column& targets, const StreamPlan& plan, DataSide& side) {
  if (request.is_validation || !request.run.shuffles) return;
  const bool is_new = !request.earlier.is_object();
  Mixing mixing;
  if (is_new || request.from_release) {
    world.all().agree_patiently([&] {
      if (world.all().is_root())
        mixing = plan_mixing(inputs, targets, side.schema, side.blocks, plan);
      if (is_new && mixing.is_too_slow())
        throw InputError(request.path + " cannot be streamed: " + mixing.advice());
    });
  }
  if (mixing.reads_per_chunk > 1 && is_new) side.notes.push_back(mixing.advice());
  if (mixing.piece_rows > 0 && !is_new)
    side.upgrades.emplace_back(
        "it keeps its order, which mixes these sorted rows poorly; a new run would mix them");
  side.piece_rows = is_new ? -world.all().min(-mixing.piece_rows)
                           : request.earlier.value("piece_rows", int64_t{0});
  if (side.piece_rows == 0) return;
  side.identity["piece_rows"] = side.piece_rows;
  side.notes.push_back(
      fmt::format("neighbouring rows have like targets, so they are shuffled in pieces of {}",
                  counted(side.piece_rows, "row")));
}

/// `stint pack` writes this list.
std::vector<std::string> read_class_list(const ShardIndex& index) {
  const Path list = index.shards.front().path.parent_path() / "classes.txt";
  if (index.target.name != "targets" || !is_plain_file(list)) return {};
  std::vector<std::string> names =
      split(without_byte_order_mark(posix_file_system().read_text(list, int64_t{64} << 20U)), '\n');
  std::erase(names, "");
  return names;
}

std::string note_on_datasets(const ShardIndex& index) {
  const bool is_decoded =
      index.is_packed() && !index.input_rule.is_raw && !index.input_rule.keeps_packing;
  return fmt::format("inputs '{}'{}{}, with {}{}", index.input_names(),
                     index.has_targets ? fmt::format(" and targets '{}'", index.target.name) : "",
                     index.one_hot_axis ? ", which are one-hot" : "", index.axis_text(),
                     is_decoded ? ", unpacked by their attributes" : "");
}

void open_shards(const World& world, const SideRequest& request,
                 const std::shared_ptr<const ShardIndex>& index, DataSide& side,
                 const Classes& classes, const std::optional<StreamPlan>& plan) {
  auto inputs = std::make_unique<Column>(index, Column::Side::kInput, side.schema);
  auto targets = std::make_unique<Column>(index, Column::Side::kTarget, side.schema, classes);
  side.blocks = blocks_of(*inputs, *targets);
  side.identity["rows"] = side.schema.inputs_text();
  Json& shards = side.identity["shards"];
  for (size_t i = 0; i < shards.size() && request.run.config.split_by == "block"; ++i)
    shards[i]["block_rows"] = major_column(*inputs, *targets).block_rows(index->shards[i]);
  if (!plan) {
    const auto source =
        std::make_shared<MemorySource>(world, *inputs, *targets, side.schema, request.poll);
    for (size_t i = 0; i < shards.size(); ++i) {
      size_t next = 0;
      for (const char* name : {"digest", "input_digest", "target_digest"})
        shards[i][name] = fmt::format("{:016x}", source->digests(i)[next++]);
    }
    const bool retyped = request.from_release && request.earlier.is_object() &&
                         request.earlier.at("rows") != side.identity["rows"];
    for (size_t i = 0; retyped && i < shards.size(); ++i)
      shards[i]["float_digest"] = float_digest(*source, index->shards[i].rows);
    side.source = source;
    return;
  }
  for (Json& shard : shards) shard["digest"] = Json(shard["fingerprint"]);
  choose_pieces(world, request, *inputs, *targets, *plan, side);
  inputs->watch_files();
  targets->watch_files();
  const int64_t own_lanes = deal(plan->lanes, world.all().size(), world.all().rank()).size();
  side.source = std::make_shared<StreamingSource>(
      side.schema, std::move(inputs), std::move(targets), *plan,
      std::max<int64_t>(own_lanes, request.run.validates_all ? 1 : 0),
      /*shuffled=*/!request.is_validation, side.piece_rows);
}

DataSide index_hdf5(const World& world, const SideRequest& request) {
  const auto index = std::make_shared<ShardIndex>(index_shards(world.all(), request));
  const Classes own = index->classes();
  DataSide side{.rows = request.rows_to_use(index->rows()),
                .schema = index->describe_rows(request.run.kind),
                .class_names = own.names};
  side.schema.classes = own.count;
  for (const Shard& shard : index->shards) {
    side.file_starts.insert(shard.rows.begin);
    side.labels[shard.rows.begin].add(shard.labels);
  }
  index->keep_first(side.rows);
  side.is_packed = index->is_packed();
  side.notes.push_back(note_on_datasets(*index));
  side.identity = index->to_json();
  side.names = {index->input_names(), index->target.name};
  world.all().agree([&] { side.class_list = read_class_list(*index); });
  side.open = [&world, request, index](auto&... rest) {
    open_shards(world, request, index, rest...);
  };
  return side;
}

}  // namespace

std::vector<Format> hdf5_formats() {
  return {{.name = "an HDF5 file",
           .extensions = {".h5", ".hdf5"},
           .index = index_hdf5,
           .has_signature = [](const Path& file,
                               std::string_view) { return has_hdf5_signature(*open_input(file)); },
           .inspect = inspect_hdf5,
           .pack = pack_hdf5}};
}

PackSource pack_hdf5(const World& world, const SideRequest& request) {
  const auto index = std::make_shared<ShardIndex>(index_shards(world.all(), request));
  index->keep_first(request.rows_to_use(index->rows()));
  const TensorSpec input{index->inputs[0].dtype, index->inputs[0].row_shape()};
  // Only floats can show that a target is missing.
  const TensorSpec target{index->may_lack_targets() ? DType::kFloat32 : index->target.dtype,
                          index->target.row_shape()};
  const std::vector<std::string> names = index->classes().names;
  const auto read = [=](const TakeRows& take) {
    const Schema schema{{{"inputs", input}, {"targets", target}}};
    const Column inputs(index, Column::Side::kInput, schema);
    const Column targets(index, Column::Side::kTarget, schema, {std::ssize(names), names});
    for (const Shard& shard : index->shards) {
      for (const Range piece : reading_pieces(shard.rows.size(), shard.input_chunk_rows,
                                              input.bytes() + target.bytes())) {
        std::vector<std::byte> input_rows(piece.size() * input.bytes());
        std::vector<std::byte> target_rows(piece.size() * target.bytes());
        inputs.read(shard, piece, input_rows);
        targets.read(shard, piece, target_rows);
        take(shard.rows.begin + piece.begin, input_rows, target_rows);
      }
    }
  };
  return {index->rows(), input, target, names, read, index->may_lack_targets()};
}

}  // namespace stint
