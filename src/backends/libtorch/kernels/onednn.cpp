#include "backends/libtorch/kernels/onednn.hpp"

#include <fmt/format.h>

#include <cstring>

#include "backends/libtorch/kernels/kernels.hpp"

namespace stint::cpu {

std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("{}.{}.{}", version.major, version.minor, version.patch);
}

}  // namespace stint::cpu

namespace stint::cpu::onednn {
namespace {

Workspace scratch;

}  // namespace

const dnnl::engine& engine() {
  static const dnnl::engine cpu_engine(dnnl::engine::kind::cpu, 0);
  return cpu_engine;
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_deterministic(true);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

void* Workspace::reserve(size_t bytes) {
  if (bytes > buffer_.span().size()) buffer_ = Buffer<std::byte>(static_cast<int64_t>(bytes));
  return buffer_.data();
}

Step::Step(const dnnl::primitive_desc_base& description, std::initializer_list<int> roles)
    : primitive_(description.get()), scratch_bytes_(description.scratchpad_desc().get_size()) {
  const auto add = [&](int role) {
    memories_.emplace_back(description.query_md(dnnl::query::exec_arg_md, role), engine(), nullptr);
    arguments_.push_back({role, memories_.back().get()});
  };
  for (const int role : roles) add(role);
  add(DNNL_ARG_SCRATCHPAD);
}

Step Step::reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to) {
  return {dnnl::reorder::primitive_desc(engine(), from, engine(), to, attributes()),
          {DNNL_ARG_FROM, DNNL_ARG_TO}};
}

void Step::clear_scratch() const {
  std::memset(scratch.reserve(scratch_bytes_), 0, scratch_bytes_);
}

void Step::run(std::initializer_list<const void*> addresses) const {
  static const dnnl::stream stream(engine());
  for (size_t i = 0; i + 1 < memories_.size(); ++i)
    memories_[i].set_data_handle(const_cast<void*>(addresses.begin()[i]));
  memories_.back().set_data_handle(scratch.reserve(scratch_bytes_));
  dnnl::error::wrap_c_api(
      dnnl_primitive_execute(primitive_.get(), stream.get(), static_cast<int>(arguments_.size()),
                             arguments_.data()),
      "oneDNN could not run a product");
}

}  // namespace stint::cpu::onednn
