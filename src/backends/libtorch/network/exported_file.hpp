#pragma once

#include <ATen/core/Tensor.h>
#include <nlohmann/json.hpp>

#include <map>
#include <optional>

#include "backends/libtorch/network/archive.hpp"
#include "backends/libtorch/network/network.hpp"

namespace stint {

/// Sorted by key, since a graph's maps are large.
using Tree = nlohmann::json;

/// What `torch.export.save` wrote. Nothing in it is unpickled.
class ExportedFile {
 public:
  /// One input of the graph.
  struct Input {
    /// In the graph. Empty for a number that was baked in.
    std::string value;
    /// The module's name for it. Empty for an argument of `forward`.
    std::string name = {};
    bool is_parameter = false;
    bool listed = false;
  };

  /// A file may hold several programs, by name.
  explicit ExportedFile(const Path& path, const std::string& program = "model");

  /// The program for evaluation, if `stint.export_model` has put one beside this.
  std::unique_ptr<ExportedFile> evaluation();

  const Path& path() const { return path_; }
  const Tree& graph() const { return root().at("graph"); }
  const std::vector<Input>& inputs() const { return inputs_; }
  /// For each output of the graph, the buffer that gets it, or else nothing.
  std::vector<std::optional<std::string>> output_buffers() const;
  /// The keys of a dict that `forward` returns. Empty if it returns something else.
  std::vector<std::string> output_names() const;
  /// The least and the most that a symbolic size may be. Nothing if it is a formula.
  std::optional<std::pair<int64_t, int64_t>> range_of(const Tree& size) const;

  /// Contiguous. Names that are tied give the same tensor.
  at::Tensor tensor(const std::string& name);
  std::string digest();

 private:
  const Tree& root() const { return model_.at("graph_module"); }
  [[noreturn]] void refuse(const std::string& problem) const;
  void list_inputs();

  Path path_;
  Archive archive_;
  Tree model_;
  /// By name, with the folder in each `path_name`.
  Tree stored_ = Tree::object();
  std::vector<Input> inputs_;
  std::map<std::string, at::Tensor> loaded_;
};

/// These turn the numbers of the file's own schema into libtorch's.
at::ScalarType exported_type(const Tree& code);
at::MemoryFormat exported_format(const Tree& code);

}  // namespace stint
