#include "backends/libtorch/network/exported_file.hpp"

#include <ATen/ATen.h>
#include <fmt/format.h>

#include "base/json.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

void check_depth(const Tree& tree, int levels_left) {
  if (levels_left == 0) throw Error("its graph nests too deeply");
  if (!tree.is_structured()) return;
  for (const Tree& child : tree) check_depth(child, levels_left - 1);
}

Tree parse_tree(const std::string& text) {
  Tree tree = Tree::parse(with_quoted_specials(text));
  check_depth(tree, 100);
  return tree;
}

/// Removes what varies between two exports of one model: source lines, the sizes of the example,
/// and the device.
void strip(Tree& tree) {
  if (!tree.is_structured()) return;
  if (tree.is_object()) {
    for (const char* key : {"metadata", "tensor_values", "sym_int_values", "sym_bool_values",
                            "sym_float_values", "device", "as_device", "strides", "storage_offset"})
      tree.erase(key);
  }
  for (Tree& child : tree) strip(child);
}

Shape sizes_of(const Tree& sizes) {
  Shape shape;
  for (const Tree& size : sizes) shape.push_back(size.at("as_int"));
  return shape;
}

}  // namespace

at::ScalarType exported_type(const Tree& code) {
  static constexpr std::array kTypes{
      at::kByte,          at::kChar,  at::kShort,   at::kInt,         at::kLong,
      at::kHalf,          at::kFloat, at::kDouble,  at::kComplexHalf, at::kComplexFloat,
      at::kComplexDouble, at::kBool,  at::kBFloat16};
  if (code < 1 || code > kTypes.size())
    throw Error("the element type " + code.dump() + " is not supported");
  return kTypes.at(code.get<size_t>() - 1);
}

at::MemoryFormat exported_format(const Tree& code) {
  using enum at::MemoryFormat;
  return std::array{Contiguous, ChannelsLast, ChannelsLast3d, Preserve}.at(code.get<size_t>() - 1);
}

ExportedFile::ExportedFile(const Path& path, const std::string& program)
    : path_(path),
      archive_(path),
      model_(parse_tree(archive_.text(fmt::format("models/{}.json", program)))) {
  constexpr int kSchema = 8;
  if (model_.at("schema_version").at("major") != kSchema) {
    refuse(
        fmt::format("is from PyTorch {}, whose format Stint does not know. Export it with the "
                    "version of libtorch that `stint --version` names",
                    model_.value("torch_version", "")));
  }
  for (const std::string kind : {"weights", "constants"}) {
    const std::string listing = fmt::format("data/{0}/{1}_{0}_config.json", kind, program);
    if (!archive_.has(listing))
      refuse("keeps its tensors as pickles. Export it with PyTorch 2.9 or later");
    Tree entries = parse_tree(archive_.text(listing)).at("config");
    for (Tree& entry : entries)
      entry["path_name"] =
          fmt::format("data/{}/{}", kind, entry.at("path_name").get<std::string>());
    stored_.update(entries);
  }
  list_inputs();
}

std::unique_ptr<ExportedFile> ExportedFile::evaluation() {
  return archive_.has("models/evaluation.json")
             ? std::make_unique<ExportedFile>(path_, "evaluation")
             : nullptr;
}

void ExportedFile::refuse(const std::string& problem) const {
  throw InputError(fmt::format("{} {}", path_.string(), problem));
}

void ExportedFile::list_inputs() {
  for (const Tree& spec : root().at("signature").at("input_specs")) {
    const std::string kind = spec.begin().key();
    const Tree& fields = spec.front();
    if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
      inputs_.push_back({fields.at("arg").at("name"), fields.at(kind + "_name"),
                         kind == "parameter", fields.value("persistent", kind == "parameter")});
    } else if (kind == "user_input" && fields.at("arg").contains("as_tensor")) {
      inputs_.push_back({fields.at("arg").at("as_tensor").at("name")});
    } else if (kind == "constant_input" ||
               (kind == "user_input" && fields.at("arg").contains("as_none"))) {
      inputs_.push_back({""});
    } else {
      refuse(fmt::format("has an input that is not a tensor: {:.200}", spec.dump()));
    }
  }
}

std::vector<std::optional<std::string>> ExportedFile::output_buffers() const {
  std::vector<std::optional<std::string>> buffers;
  for (const Tree& spec : root().at("signature").at("output_specs")) {
    const std::string kind = spec.begin().key();
    if (kind == "user_output") {
      buffers.emplace_back();
    } else if (kind == "buffer_mutation" || kind == "user_input_mutation") {
      buffers.emplace_back(spec.front().value("buffer_name", ""));
    } else {
      refuse(fmt::format("has an output that Stint cannot use: {:.200}", spec.dump()));
    }
  }
  return buffers;
}

std::vector<std::string> ExportedFile::output_names() const {
  const Tree& call = root().at("module_call_graph").at(0).at("signature");
  const Tree spec = parse_tree(call.at("out_spec")).at(1);
  if (!spec.at("context").is_string()) return {};
  const Tree& tuples = root().value("treespec_namedtuple_fields", Tree::object());
  const std::string context = spec.at("context");
  const Tree keys = tuples.contains(context)
                        ? tuples.at(context).at("field_names")
                        : Tree::parse(context, nullptr, /*allow_exceptions=*/false);
  std::vector<std::string> names;
  const std::function<void(const Tree&, const std::string&)> add = [&](const Tree& part,
                                                                       const std::string& name) {
    if (part.at("type").is_null()) names.push_back(name);
    for (const Tree& child : part.at("children_spec")) add(child, "");
  };
  for (size_t i = 0; keys.is_array() && i < keys.size() && keys[i].is_string(); ++i)
    add(spec.at("children_spec").at(i), keys[i]);
  return names;
}

std::optional<std::pair<int64_t, int64_t>> ExportedFile::range_of(const Tree& size) const {
  if (size.contains("as_int")) return std::pair{size.at("as_int"), size.at("as_int")};
  constexpr std::string_view kStart = "Symbol('";
  const std::string text = size.at("as_expr").at("expr_str");
  if (!text.starts_with(kStart)) return std::nullopt;
  const Tree range =
      model_.at("range_constraints")
          .value(text.substr(kStart.size(), text.find('\'', kStart.size()) - kStart.size()),
                 Tree::object());
  const auto bound = [&](const char* key, int64_t fallback) {
    return range.contains(key) && range[key].is_number() ? range[key].get<int64_t>() : fallback;
  };
  // Export assumes 2 or more of any size, yet its graphs serve 1 as well.
  return std::pair{bound("min_val", 1) <= 2 ? 1 : bound("min_val", 1), bound("max_val", INT64_MAX)};
}

at::Tensor ExportedFile::tensor(const std::string& name) {
  const Tree& entry = stored_.at(name);
  if (entry.at("use_pickle") != false)
    refuse(
        fmt::format("holds {} as a pickle, which Stint never opens. Make it a plain tensor", name));
  const Tree& meta = entry.at("tensor_meta");
  at::Tensor& tensor = loaded_[entry.dump()];
  if (tensor.defined()) return tensor;
  const Shape shape = sizes_of(meta.at("sizes"));
  const at::TensorOptions type = exported_type(meta.at("dtype"));
  if (element_count(shape) == 0) return tensor = at::empty(shape, type);
  const at::Tensor all = at::empty({0}, type).set_(archive_.storage(entry.at("path_name")));
  tensor = all.as_strided(shape, sizes_of(meta.at("strides")),
                          meta.at("storage_offset").at("as_int").get<int64_t>())
               .clone(at::MemoryFormat::Contiguous);
  return tensor.requires_grad_(entry.at("is_param") == true && meta.at("requires_grad") == true);
}

std::string ExportedFile::digest() {
  Tree plain{graph(), root().at("signature"), output_names(), stored_};
  strip(plain);
  Checksum digest;
  digest.add(bytes_of(plain.dump()));
  for (const Input& input : inputs_) {
    if (input.name.empty() || input.is_parameter) continue;
    // No checkpoint restores these, so the digest covers their values.
    const at::Tensor values = tensor(input.name);
    if (!input.listed || guess_role(values) == NetworkTensor::Role::kConstant)
      digest.add({static_cast<const std::byte*>(values.const_data_ptr()), values.nbytes()});
  }
  return digest.hex();
}

}  // namespace stint
