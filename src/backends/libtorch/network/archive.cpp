#include "backends/libtorch/network/archive.hpp"

#include <fmt/format.h>

#include "stint/base/error.hpp"

namespace stint {

Archive::Archive(const Path& path) {
  open_input(path);
  const bool exported = path.extension() == ".pt2";
  const auto refuse = [&](const char* problem) {
    throw InputError(fmt::format(
        "{} {}. Save the model with {}", path.string(), problem,
        exported ? "`torch.export.save(torch.export.export(model, ...), \"model.pt2\")`"
                 : "`torch.jit.script(model).save(\"model.pt\")`, or export it as .pt2"));
  };
  if (failure_of([&] { reader_ = std::make_unique<caffe2::serialize::PyTorchStreamReader>(path); }))
    refuse("is not an archive of PyTorch's, or is cut short");
  if (has(exported ? kGraphRecord : "constants.pkl")) return;
  if (has(kGraphRecord)) refuse("is an exported program, so its name must end in .pt2");
  if (has("constants.pkl")) refuse("is TorchScript, so its name must end in .pt");
  refuse(has("data.pkl") ? "comes from `torch.save`, and has no graph that runs without Python"
                         : "has no graph that Stint reads, and may be from a PyTorch before 2.9");
}

std::string Archive::text(const std::string& name) {
  const auto [data, size] = reader_->getRecord(name);
  return {static_cast<const char*>(data.get()), size};
}

c10::Storage Archive::storage(const std::string& name) {
  auto [data, size] = reader_->getRecord(name);
  return {c10::Storage::use_byte_size_t(), size, std::move(data), /*allocator=*/nullptr,
          /*resizable=*/false};
}

}  // namespace stint
