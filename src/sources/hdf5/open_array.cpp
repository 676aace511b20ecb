#include "sources/hdf5/open_array.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>

#include "base/phase.hpp"
#include "base/text.hpp"
#include "io/descriptor.hpp"
#include "sources/hdf5/hdf5_filters.hpp"
#include "stint/base/error.hpp"

namespace stint {
namespace {

/// From (values, samples) to (samples, values).
void move_samples_first(std::span<std::byte> data, size_t samples, size_t width) {
  const std::vector<std::byte> stored(data.begin(), data.end());
  const size_t values = data.size() / width / samples;
  for (size_t value = 0; value < values; ++value) {
    for (size_t sample = 0; sample < samples; ++sample) {
      std::memcpy(&data[((sample * values) + value) * width],
                  &stored[((value * samples) + sample) * width], width);
    }
  }
}

void fill_with(std::span<std::byte> into, Bytes value) {
  for (size_t at = 0; at < into.size(); at += value.size()) std::ranges::copy(value, &into[at]);
}

/// The part of `source` that fills `part` of `whole`. Nothing if the two boxes differ by more than
/// axes of length 1.
std::optional<Box> part_of_source(const Box& whole, const Box& part, Box source) {
  size_t next = 0;
  for (size_t axis = 0; axis < whole.size.size(); ++axis) {
    if (whole.size[axis] == 1) continue;
    while (next < source.size.size() && source.size[next] == 1) ++next;
    if (next == source.size.size() || source.size[next] != whole.size[axis]) return std::nullopt;
    source.start[next] += part.start[axis] - whole.start[axis];
    source.size[next++] = part.size[axis];
  }
  return source;
}

}  // namespace

OpenArray::OpenArray(const Path& path, const std::string& name, SampleAxis axis, int depth)
    : path_(path), depth_(depth), file_(open_file(path)) {
  const auto lock = lock_hdf5();
  element_ = find(name);
  info_ = element_.describe(dataset_.get(), name);
  info_.axis = axis;
  space_ = shape_of(Hdf5Handle(H5Dget_space(dataset_.get())).get());
  if (space_.empty() && axis != SampleAxis::kFile)
    fail("has no axis. If each file holds one sample, give --sample-axis file");
  if (info_.samples_last() && space_ != info_.shape)
    fail("has array elements, so its samples cannot be on the last axis");
  for (const H5Z_filter_t filter :
       filters_of(Hdf5Handle(H5Dget_create_plist(dataset_.get())).get())) {
    if (H5Zfilter_avail(filter) > 0) continue;
    fail(fmt::format(
        "needs the filter {}. Set HDF5_PLUGIN_PATH to a folder that has its plugin, as the "
        "hdf5plugin package does, or rewrite the file with gzip",
        filter_name(filter)));
  }
  layout_ = virtual_layout_of(dataset_.get());
}

void OpenArray::read_rows(Range rows, hid_t type, size_t width, std::span<std::byte> into) const {
  if (values_in(rows) * width != into.size()) fail("changed while it was being read");
  read_box(box_of(rows), type, width, into);
  if (info_.samples_last() && !into.empty()) move_samples_first(into, rows.size(), width);
}

void OpenArray::read_part(int64_t row, const Box& part, hid_t type, size_t width,
                          std::span<std::byte> into) const {
  if (space_ != info_.shape) {
    // An element that is an array can only be read whole.
    std::vector<std::byte> whole(values_in({0, 1}) * width);
    read_rows({row, row + 1}, type, width, whole);
    return copy_overlap(Box::whole(info_.row_shape()), whole, part, into);
  }
  if (part.size.size() != info_.row_shape().size()) fail("changed while it was being read");
  Box box = box_of({row, row + 1});
  std::ranges::copy(part.start, box.start.begin() + info_.first_row_axis());
  std::ranges::copy(part.size, box.size.begin() + info_.first_row_axis());
  read_box(box, type, width, into);
}

std::vector<std::string> OpenArray::read_text(Range rows) const {
  const auto lock = lock_hdf5();
  const hid_t type = element_.leaf();
  std::vector<std::string> texts(values_in(rows));
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> pointers(texts.size());
    read_by_library(box_of(rows), type, static_cast<void*>(pointers.data()));
    for (size_t i = 0; i < texts.size(); ++i) {
      if (pointers[i] != nullptr) texts[i] = trim(pointers[i]);
      H5free_memory(pointers[i]);
    }
    return texts;
  }
  const size_t width = H5Tget_size(type);
  std::string padded(texts.size() * width, '\0');
  read_by_library(box_of(rows), type, padded.data());
  for (size_t i = 0; i < texts.size(); ++i) {
    const std::string_view text(&padded[i * width], width);
    texts[i] = trim(text.substr(0, text.find('\0')));
  }
  return texts;
}

void OpenArray::fail(const std::string& problem) const {
  throw InputError(fmt::format("{}: dataset '{}' {}", path_.string(), info_.name, problem));
}

/// A field follows its dataset after `:`, or after `/` or `.` as people may try.
ElementType OpenArray::find(const std::string& name) {
  for (const size_t cut : {name.size(), name.rfind(':'), name.rfind('/'), name.rfind('.')}) {
    if (cut == std::string::npos) continue;
    dataset_ = Hdf5Handle(H5Dopen2(file_.get(), name.substr(0, cut).c_str(), H5P_DEFAULT));
    if (!dataset_.valid()) continue;
    auto element = ElementType::of(dataset_.get(), cut < name.size() ? name.substr(cut + 1) : "");
    if (element) return std::move(*element);
  }
  std::string names;
  for (const ArrayInfo& info : list_arrays(path_)) names += (names.empty() ? "" : ", ") + info.name;
  throw InputError(
      fmt::format("{}: there is no dataset '{}' of numbers or strings. It has: {:.1000}{}",
                  path_.string(), name, names, unreadable_datasets(path_)));
}

Box OpenArray::box_of(Range rows) const {
  if (rows.end > info_.rows()) fail("changed while it was being read");
  Box box = Box::whole(space_);
  if (info_.axis == SampleAxis::kFile) return box;
  const size_t axis = info_.samples_last() ? space_.size() - 1 : 0;
  box.start[axis] = rows.begin;
  box.size[axis] = rows.size();
  return box;
}

Range OpenArray::rows_of(const Box& box) const {
  if (info_.axis == SampleAxis::kFile) return {0, 1};
  const int64_t first = info_.along_samples(box.start);
  return {first, std::min(info_.rows(), first + info_.along_samples(box.size))};
}

void OpenArray::read_box(const Box& box, hid_t type, size_t width,
                         std::span<std::byte> into) const {
  if (info_.is_text) fail("holds strings, not numbers");
  if (into.empty()) return;
  if (layout_ && layout_->is_plain && element_.is_plain())
    return read_sources(box, type, width, into);
  if (!element_.is_plain() || !read_fast(box, type, width, into))
    read_by_library(box, type, into.data());
  if (!marks_gaps_ || layout_ || declares_fill()) return;
  for_each_gap(box, [&](const Box& gap) {
    const Box part = overlap_of(box, gap).value_or(box);
    std::vector<std::byte> marks(into.size() / element_count(box.size) * element_count(part.size));
    fill_with(marks, std::as_bytes(std::span(&kGapBits, 1)));
    copy_overlap(part, marks, box, into);
    return true;
  });
}

bool OpenArray::read_fast(const Box& box, hid_t type, size_t width,
                          std::span<std::byte> into) const {
  auto lock = lock_hdf5();
  const size_t stored_width = H5Tget_size(element_.leaf());
  const bool same = H5Tequal(element_.leaf(), type) > 0;
  lock.unlock();
  if (same) return read_through_raw_chunks(dataset_.get(), info_.chunk, width, box, into);
  if (info_.filters.empty()) return false;
  const size_t count = into.size() / width;
  std::vector<std::byte> values(count * std::max(width, stored_width));
  const auto stored = std::span(values).first(count * stored_width);
  if (!read_through_raw_chunks(dataset_.get(), info_.chunk, stored_width, box, stored))
    return false;
  lock.lock();
  if (H5Tconvert(element_.leaf(), type, count, values.data(), nullptr, H5P_DEFAULT) < 0)
    return false;
  lock.unlock();
  std::memcpy(into.data(), values.data(), into.size());
  return true;
}

void OpenArray::read_by_library(const Box& box, hid_t leaf, void* into) const {
  const auto lock = lock_hdf5();
  const std::vector<hsize_t> start(box.start.begin(), box.start.end());
  const std::vector<hsize_t> size(box.size.begin(), box.size.end());
  const Hdf5Handle stored(H5Dget_space(dataset_.get()));
  const Hdf5Handle memory(H5Screate_simple(static_cast<int>(size.size()), size.data(), nullptr));
  const Hdf5Handle type = element_.around(leaf);
  if ((!size.empty() && H5Sselect_hyperslab(stored.get(), H5S_SELECT_SET, start.data(), nullptr,
                                            size.data(), nullptr) < 0) ||
      H5Dread(dataset_.get(), type.get(), memory.get(), stored.get(), H5P_DEFAULT, into) < 0) {
    fail(fmt::format("cannot be read in rows {} to {}: {}", rows_of(box).begin,
                     rows_of(box).end - 1, hdf5_failure()));
  }
  if (layout_ && !Descriptor(::open("/dev/null", O_RDONLY | O_CLOEXEC)).valid())
    fail(
        "is virtual, and has more sources than may be open at once: raise `ulimit -n`, or give "
        "--data-path the sources themselves");
}

std::shared_ptr<const OpenArray> OpenArray::source_of(const Mapping& mapping) const {
  constexpr int kDeepest = 8;
  if (depth_ > kDeepest) fail("is virtual, and its sources form a loop");
  return sources_.get(&mapping, [&] {
    const Path file = find_virtual_source(mapping, path_);
    if (file.empty())
      fail(fmt::format("is virtual, and takes rows from '{}' in {}, which is missing",
                       mapping.dataset, mapping.file));
    const size_t field = element_.is_plain() ? std::string::npos : info_.name.rfind(':');
    auto source = std::make_shared<OpenArray>(
        file, mapping.dataset + info_.name.substr(std::min(field, info_.name.size())),
        SampleAxis::kFile, depth_ + 1);
    source->marks_gaps_ = marks_gaps_;
    const Box whole = Box::whole(source->space_);
    const Box wanted = mapping.source_box.value_or(whole);
    if (layout_ && layout_->is_plain &&
        (wanted.size.size() != whole.size.size() ||
         element_count(wanted.size) != element_count(mapping.box.size) ||
         overlap_of(wanted, whole).value_or(Box()).size != wanted.size))
      fail(fmt::format("is virtual, and its source '{}' in {} has changed in shape",
                       mapping.dataset, mapping.file));
    return source;
  });
}

void OpenArray::read_sources(const Box& box, hid_t type, size_t width,
                             std::span<std::byte> into) const {
  std::vector<std::byte> values(width);
  if (marks_gaps_ && !declares_fill()) {
    std::memcpy(values.data(), &kGapBits, width);
  } else {
    const auto lock = lock_hdf5();
    H5Pget_fill_value(Hdf5Handle(H5Dget_create_plist(dataset_.get())).get(), type, values.data());
  }
  fill_with(into, values);
  if (!layout_) return;
  for (const Mapping& mapping : layout_->mappings) {
    const std::optional<Box> part = overlap_of(mapping.box, box);
    if (!part) continue;
    const auto source = source_of(mapping);
    const Box whole = mapping.source_box.value_or(Box::whole(source->space_));
    const std::optional<Box> wanted = part_of_source(mapping.box, *part, whole);
    values.resize(element_count(wanted.value_or(whole).size) * width);
    source->read_box(wanted.value_or(whole), type, width, values);
    copy_overlap(wanted ? *part : mapping.box, values, box, into);
    note_progress();
  }
}

bool OpenArray::declares_fill() const {
  const auto lock = lock_hdf5();
  H5D_fill_value_t kind = H5D_FILL_VALUE_DEFAULT;
  H5Pfill_value_defined(Hdf5Handle(H5Dget_create_plist(dataset_.get())).get(), &kind);
  return kind == H5D_FILL_VALUE_USER_DEFINED;
}

void OpenArray::for_each_gap(const Box& box, const std::function<bool(const Box&)>& visit) const {
  const auto lock = lock_hdf5();
  if (info_.chunk.empty()) {
    H5D_space_status_t status = H5D_SPACE_STATUS_ALLOCATED;
    H5Dget_space_status(dataset_.get(), &status);
    const bool is_external =
        H5Pget_external_count(Hdf5Handle(H5Dget_create_plist(dataset_.get())).get()) > 0;
    if (status == H5D_SPACE_STATUS_NOT_ALLOCATED && !is_external) visit(Box::whole(space_));
    return;
  }
  Box tile = first_tile(box, info_.chunk);
  do {
    const std::vector<hsize_t> corner(tile.start.begin(), tile.start.end());
    hsize_t bytes = 0;
    H5Dget_chunk_storage_size(dataset_.get(), corner.data(), &bytes);
    if (bytes == 0 && !visit(tile)) return;
    note_progress();
  } while (next_tile(tile, box));
}

std::optional<Gap> OpenArray::first_gap() const {
  constexpr int kMostChunks = 100'000;
  std::optional<Gap> first;
  const auto note = [&](Gap gap) {
    if (!first || gap.rows.begin < first->rows.begin) first = std::move(gap);
  };
  if (layout_) {
    for (const Mapping& mapping : layout_->mappings) {
      // A source's gap may lie outside of what is taken from it.
      const auto source = source_of(mapping);
      const Box wanted = mapping.source_box.value_or(Box::whole(source->space_));
      if (source->has_gap_in(wanted))
        note({layout_->is_plain ? rows_of(mapping.box) : Range{0, info_.rows()}, mapping.file});
      note_progress();
    }
    const auto rows = unmapped_rows(*layout_, space_, info_.samples_last() ? space_.size() - 1 : 0);
    if (rows && !declares_fill()) note({info_.axis == SampleAxis::kFile ? Range{0, 1} : *rows});
    return first;
  }
  if (declares_fill() || element_count(space_) == 0 || is_whole()) return std::nullopt;
  int chunks = 0;
  for_each_gap(Box::whole(space_), [&](const Box& gap) {
    const Range rows = rows_of(gap);
    note({rows});
    if (first && rows.begin <= first->rows.end)
      first->rows.end = std::max(first->rows.end, rows.end);
    return ++chunks < kMostChunks;
  });
  return first;
}

bool OpenArray::has_gap_in(const Box& box) const {
  if (layout_) return first_gap().has_value();
  bool found = false;
  if (!declares_fill() && !is_whole()) {
    for_each_gap(box, [&](const Box&) {
      found = true;
      return false;
    });
  }
  return found;
}

bool OpenArray::is_whole() const {
  if (info_.chunk.empty()) return false;
  const auto lock = lock_hdf5();
  Shape chunks = space_;
  for (size_t axis = 0; axis < chunks.size(); ++axis)
    chunks[axis] = divide_up(chunks[axis], info_.chunk[axis]);
  hsize_t written = 0;
  H5Dget_num_chunks(dataset_.get(), Hdf5Handle(H5Dget_space(dataset_.get())).get(), &written);
  return std::cmp_equal(written, element_count(chunks));
}

void OpenArray::mark_gaps() {
  if (layout_ && !(layout_->is_plain && element_.is_plain()))
    fail(
        "is virtual and has values that were never written, and --fill cannot reach them: give the "
        "dataset a fill value");
  marks_gaps_ = true;
}

}  // namespace stint
