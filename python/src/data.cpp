#include "data.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "app/infer/prediction_draft.hpp"
#include "base/keyed_random.hpp"

namespace stint {
namespace {

class BlankSource final : public Source {
 public:
  explicit BlankSource(int64_t size)
      : Source(size, {{{"x", {DType::kUInt8, {}}}, {"y", {DType::kUInt8, {}}}}}) {}

  void read(int64_t /*row*/, FieldBuffers /*into*/) const override {}
};

/// The step, the epoch, the lane and its indices.
std::tuple<int64_t, int64_t, int64_t, std::vector<int64_t>> next_lane(LanePlan& plan) {
  Sampler& sampler = plan.sampler;
  if (plan.lanes.empty() || plan.lanes.begin >= Sampler(sampler.config()).active_lanes())
    throw nb::stop_iteration();
  while (plan.lane >= std::min(plan.lanes.end, sampler.active_lanes())) {
    if (!sampler.exhausted()) ++plan.step;
    sampler.advance();
    if (sampler.exhausted() && !plan.repeats) throw nb::stop_iteration();
    if (sampler.exhausted()) sampler.start_next_epoch();
    plan.lane = plan.lanes.begin;
  }
  const int64_t lane = plan.lane++;
  return {plan.step, sampler.epoch(), lane, sampler.indices(lane)};
}

nb::object fields_of(const FileRows& rows) {
  Json fields = Json::array();
  for (const Field& field : rows.dataset.source->schema().fields)
    fields.push_back({field.name, name_of(field.spec.dtype), field.spec.shape, field.divisor});
  return to_python(fields);
}

/// `addresses` has room for the batch, for each field.
void read_rows(const FileRows& rows, const std::vector<int64_t>& indices, int64_t epoch,
               const std::vector<uintptr_t>& addresses) {
  const Dataset& dataset = rows.dataset;
  const std::vector<Field>& fields = dataset.source->schema().fields;
  std::vector<std::span<std::byte>> into(fields.size());
  for (size_t sample = 0; sample < indices.size(); ++sample) {
    if (indices[sample] < 0 || indices[sample] >= dataset.size())
      throw InputError(fmt::format("the data has no sample {}", indices[sample]));
    for (size_t i = 0; i < fields.size(); ++i) {
      const auto bytes = static_cast<size_t>(fields[i].spec.bytes());
      into[i] = {at_address(addresses.at(i)) + (sample * bytes), bytes};
    }
    const int64_t row = dataset.row(indices[sample], epoch);
    try {
      dataset.source->draw(
          row, make_key(Purpose::kTransform, rows.seed, dataset.varies_by_epoch ? epoch : 0, row),
          into);
    } catch (const BadSample& error) {
      throw InputError(error.what());
    }
    check_vocabulary(dataset.source->schema(), row, into, rows.vocabulary);
  }
}

/// `columns` has each one's name, whether it is of floats, and the shape of a row.
void open_draft(PredictionDraft* draft, nb::handle output, const std::string& identity,
                int64_t rows, nb::handle columns, std::optional<FileRows> files) {
  RowFileLayout layout{rows, {}};
  for (const Json& column : from_python(columns))
    layout.columns.push_back(
        {column[0], {column[1] == true ? DType::kFloat32 : DType::kInt64, column[2].get<Shape>()}});
  for (int64_t i = 0; files && files->dataset.source->schema().has_images && i < rows; ++i)
    layout.texts["names"].push_back(files->dataset.source->name_of(files->dataset.row(i)));
  const Path path = std::filesystem::absolute(from_python(output).get<std::string>());
  const auto table = path.extension() == ".csv" ? std::optional(Scores::kValues) : std::nullopt;
  new (draft) PredictionDraft(path, identity, std::move(layout), table, [] {});
}

}  // namespace

Dataset blank_rows(int64_t size) {
  return {std::make_shared<BlankSource>(size), Subset::all(size)};
}

void bind_data(nb::module_& module) {
  nb::class_<LanePlan>(module, "LanePlan")
      .def("__iter__", [](nb::handle self) { return self; })
      .def("__next__", next_lane)
      .def_prop_ro("lanes", [](const LanePlan& plan) {
        return std::tuple(plan.lanes.begin, plan.lanes.end);
      });
  nb::class_<FileRows>(module, "FileRows")
      .def("__len__", [](const FileRows& rows) { return rows.dataset.size(); })
      .def("fields", fields_of)
      .def_prop_ro("window",
                   [](const FileRows& rows) { return rows.dataset.source->schema().window(); })
      .def_rw("vocabulary", &FileRows::vocabulary)
      .def("read", read_rows, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<PredictionDraft>(module, "PredictionDraft")
      .def("__init__", open_draft, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("rows_done", &PredictionDraft::rows_done)
      .def("write",
           [](PredictionDraft& draft, int64_t begin, int64_t end, const nb::bytes& values) {
             draft.write({begin, end}, std::as_bytes(std::span(values.c_str(), values.size())));
           })
      .def("save", &PredictionDraft::save)
      .def("save_if_due",
           [](PredictionDraft& draft, int64_t rows) { draft.save_if_due(rows, std::nullopt); })
      .def("publish", &PredictionDraft::publish);
}

}  // namespace stint
