#include "stint/io/input_file.hpp"

#include "stint/base/error.hpp"

namespace stint {
namespace {

template <typename Work>
auto blaming_the_input(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

class InputFile final : public ReadableFile {
 public:
  explicit InputFile(const Path& path)
      : file_(blaming_the_input([&] { return posix_file_system().open(path); })) {}

  int64_t size() const override {
    return blaming_the_input([&] { return file_->size(); });
  }
  void read(int64_t offset, std::span<std::byte> into) const override {
    blaming_the_input([&] { file_->read(offset, into); });
  }

 private:
  std::unique_ptr<ReadableFile> file_;
};

}  // namespace

std::unique_ptr<ReadableFile> open_input(const Path& path) {
  return std::make_unique<InputFile>(path);
}

}  // namespace stint
