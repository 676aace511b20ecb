#include "io/file_system.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

template <typename Work>
auto with_input_errors(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    rethrow_if_passing(error);
    throw InputError(error.what());
  }
}

class InputFile final : public ReadableFile {
 public:
  explicit InputFile(const Path& path)
      : file_(with_input_errors([&] { return posix_file_system().open(path); })) {}

  int64_t size() const override { return file_->size(); }
  void read(int64_t offset, std::span<std::byte> into) const override {
    with_input_errors([&] { file_->read(offset, into); });
  }

 private:
  std::unique_ptr<ReadableFile> file_;
};

}  // namespace

std::unique_ptr<ReadableFile> open_input(const Path& path) {
  return std::make_unique<InputFile>(path);
}

}  // namespace stint
