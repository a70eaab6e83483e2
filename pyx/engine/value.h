// What a variable holds while the engine runs, and what the typed graph knows of it beforehand.
#pragma once

#include <memory>
#include <vector>

#include "buffer.h"
#include "dtypes.h"
#include "failure.h"

namespace pl {

constexpr Index kMaxTensorBytes = Index(1) << 37;

// Paddle's offsets for each level, outermost first. In the typed graph the levels are there, but empty.
using LodLevels = std::vector<std::vector<Index>>;

class Lod {
 public:
  Index depth() const { return levels_ ? Index(levels_->size()) : 0; }
  const std::vector<Index>& level(Index at) const { return (*levels_)[at < 0 ? at + depth() : at]; }
  bool has_offsets() const { return depth() && !level(-1).empty(); }
  void set(const LodLevels& levels) { levels_ = levels.empty() ? nullptr : std::make_shared<const LodLevels>(levels); }
  void set_depth(Index depth) { set(LodLevels(depth)); }
  void clear() { levels_.reset(); }
  bool operator==(const Lod& other) const {
    return levels_ == other.levels_ || (levels_ && other.levels_ && *levels_ == *other.levels_);
  }

 private:
  std::shared_ptr<const LodLevels> levels_;
};

// An object is anything else that a Python operator leaves in a variable. Its buffer owns it.
enum Kind { kUnset, kTensor, kTensorArray, kObject };

struct Value {
  int kind = kUnset, dtype = kUnknownDType;
  Dims shape;
  Index size = 0, item_size = 1;
  Lod lod;

  char* data = nullptr;
  BufferRef buffer;
  // Items from one row of the last axis to the next. Outside a plan it is the length of a row.
  Index pitch = 1;
  // A tensor that grows is laid out as if `roomy_axis` had `room` positions. Any other has no room.
  Index roomy_axis = 0, room = 0;
  // In the typed graph, the items of a small integer tensor may be symbols. They are then stored as Index.
  bool symbolic = false;

  // Gives it a type and no data.
  int describe(const Dims& dims, int type) {
    if (dims.rank > kMaxRank) return fail("a tensor of rank {} is over the limit of {}", dims.rank, kMaxRank);
    // An empty axis counts as 1, since loops over the others would still run.
    double bytes = double(item_size_of(type));
    for (Index dim : dims) {
      if (known(dim) && dim < 0) return fail("the result would have shape {}", dims);
      bytes *= double(std::max<Index>(dim, 1));
    }
    if (bytes > double(kMaxTensorBytes)) {
      return fail("a tensor of shape {} is over the limit of {} GiB", dims, kMaxTensorBytes >> 30);
    }
    kind = kTensor, dtype = type, item_size = item_size_of(type), shape = dims;
    size = dims.rank == kUnknownRank ? kUnknown : dims.product();
    pitch = dims.rank > 0 ? dims[-1] : 1;
    data = nullptr, room = 0, symbolic = false;
    return 0;
  }

  int allocate_bytes(Index bytes) {
    if (!buffer.allocate(bytes)) return fail("out of memory: cannot allocate {} bytes for shape {}", bytes, shape);
    data = buffer.get()->data;
    return 0;
  }

  int allocate() { return allocate_bytes(size * item_size); }

  // In items.
  Dims strides() const {
    Dims spans = shape;
    if (spans.rank > 0) spans[-1] = pitch;
    if (room) spans[roomy_axis] = room;
    return dense_strides(spans);
  }

  bool has_remote() const { return buffer.get() && buffer.get()->remote; }
  bool is_only_on_device() const { return has_remote() && buffer.get()->remote->is_newer; }

  // Before the host reads the items.
  int bring_home() const {
    if (!is_only_on_device()) return 0;
    if (buffer.get()->remote->fetch(buffer.get()->data) < 0) return -1;
    buffer.get()->remote->is_newer = false;
    return 0;
  }

  // Before the host, or a device that has them, writes the items.
  int change_at_home() const {
    if (bring_home() < 0) return -1;
    if (has_remote()) buffer.get()->remote.reset();
    return 0;
  }
  void change_on_device() const { buffer.get()->remote->is_newer = true; }

  // Moves the items of a tensor with room, or of one whose memory is not its own, into a new dense buffer.
  int copy_to_own_buffer() {
    if (bring_home() < 0) return -1;
    const Index rows = room ? shape.product(0, roomy_axis) : 1;
    const Index row_bytes = size ? size / rows * item_size : 0;
    const Index source_row_bytes = room * shape.product(roomy_axis + 1) * item_size;
    const char* source = data;
    const BufferRef keeps_source = buffer;
    if (allocate() < 0) return -1;
    for (Index row = 0; row_bytes && row < rows; ++row) {
      std::memcpy(data + row * row_bytes, source + row * source_row_bytes, row_bytes);
    }
    room = 0;
    return 0;
  }

  bool has_items() const { return kind == kTensor && !symbolic && shape.all_known() && (data || size == 0); }

  // An item of a dense tensor, as a size: unknown if the tensor has no data.
  Index whole(Index at) const {
    if (!data) return kUnknown;
    if (symbolic) return reinterpret_cast<const Index*>(data)[at];
    return visit_item(dtype, data + at * item_size, [](auto item) {
      return double(item) > -double(kHuge) ? double(item) < double(kHuge) ? Index(item) : kHuge : -kHuge;
    });
  }

  double real(Index at) const {
    return visit_item(dtype, data + at * item_size, [](auto item) { return double(item); });
  }

  // Lets go of its memory, and keeps its type.
  void release() {
    data = nullptr;
    buffer.reset();
    elements_.reset();
  }

  void clear() {
    release();
    kind = kUnset;
  }

  void share(const Value& source) { *this = source; }

  void take(Value& source) {
    *this = std::move(source);
    source.kind = kUnset, source.data = nullptr;
  }

  // A tensor array is copied only when it is changed while another value shares it. Null marks a gap.
  void make_array() {
    clear();
    kind = kTensorArray;
  }

  Index length() const { return elements_ ? Index(elements_->size()) : 0; }
  const Value* element(Index at) const { return (*elements_)[at].get(); }
  void resize_array(Index length) { own_elements().resize(length); }
  void erase_element(Index at) {
    Elements& elements = own_elements();
    elements.erase(elements.begin() + at);
  }

  void set_element(Index at, const Value& element) {
    if (at >= length()) resize_array(at + 1);
    own_elements()[at] = std::make_shared<const Value>(element);
  }

 private:
  using Elements = std::vector<std::shared_ptr<const Value>>;

  Elements& own_elements() {
    if (elements_.use_count() != 1) elements_ = std::make_shared<Elements>(elements_ ? *elements_ : Elements());
    return *elements_;
  }

  std::shared_ptr<Elements> elements_;
};

// A value as the operators of a plan see it, with what the plan has decided about its memory.
struct Tensor : Value {
  // It lies within `base`, from this many bytes on. `root` is the one at the end of that trail.
  Tensor *base = nullptr, *root = nullptr;
  Index offset = 0, root_offset = 0, arena_offset = 0;
  // How many operators read or write its items, and how many of them honour a pitch.
  int users = 0, pitch_users = 0;
  int first_step = -1, last_step = -1;
  // Its memory is not the plan's to place; it outlasts the plan's run.
  bool given = true, escapes = false;
  bool shares_pitch = false, on_heap = false, in_chain = false;
  // How its producer could store it, how many of its users can take that, and how it is stored in the end.
  int offered = kFloats, narrow_users = 0, storage = kFloats;
  // If that is kLevels, the step between them.
  float step = 0;

  float* floats() const { return reinterpret_cast<float*>(data); }

  void forget_plan() {
    kind = kUnset, base = root = nullptr, pitch_users = 0;
    shares_pitch = on_heap = in_chain = false;
    offered = storage = kFloats, narrow_users = 0, step = 0;
  }

  // For its producer to say that it can write this storage as well as floats.
  void offer(int narrow, float level_step) { offered = narrow, step = level_step, narrow_users = 1; }

  // For a reader to say that it can take what is offered. It is called once for each use.
  void accept_offer() { ++narrow_users; }

  // Says that an operator honours `pitch`. It is called once for each use.
  void accept_pitch() { ++pitch_users; }

  // Makes it the items of `source` from item `first` on, so that nothing need be executed.
  void view(Tensor* source, Index first) { base = source, offset = first * item_size; }

  // Asks that it be the columns of `whole` from `first` on. If that is granted, it has that address in a run.
  void embed_in(Tensor* whole, Index first) {
    if (base || given || escapes) return;
    view(whole, first);
    shares_pitch = true;
  }
};

inline float* optional_floats(const Tensor* tensor) { return tensor ? tensor->floats() : nullptr; }

}  // namespace pl
