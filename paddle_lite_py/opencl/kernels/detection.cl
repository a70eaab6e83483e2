// The heads of detectors.

#ifdef WITH_yolo_box
INLINE float logistic(global const real* p) { return 1.f / (1.f + exp(-load(p))); }

// A row of the results has a work-item for each class, and one for its box. `sizes` has a width and a height for each
// anchor, and then for each image.
kernel void yolo_box(global const float2* restrict sizes, IN x, OUT boxes, OUT scores, YoloBox a) {
  enum { CENTER = 0, SIZE = 2, CONFIDENCE = 4, CLASSES = 5 };
  uint image = get_global_id(0);
  const int label = peel(&image, a.classes + 1), row = image, cells = a.height * a.width;
  const int cell = peel(&image, cells), anchor = peel(&image, a.anchors), planes = CLASSES + a.classes;
  if (image >= a.images) return;
  x += a.x.at + image * (a.iou_planes + a.anchors * planes) * cells + cell;
  global const real* fields = x + (a.iou_planes + anchor * planes) * cells;
  float confidence = logistic(fields + CONFIDENCE * cells);
  if (a.iou_planes) confidence = pow(confidence, 1.f - a.iou_factor) * pow(logistic(x + anchor * cells), a.iou_factor);
  const bool is_dropped = confidence < a.threshold;
  if (label < a.classes) {
    const float score = is_dropped ? 0.f : confidence * logistic(fields + (CLASSES + label) * cells);
    store(score, scores + a.scores.at + row * a.classes + label);
    return;
  }
  const float2 extent = sizes[a.anchors + image], cell_size = extent / (float2)(a.width, a.height);
  const float2 shift = (float2)(logistic(fields + CENTER * cells), logistic(fields + (CENTER + 1) * cells));
  const float2 center = ((float2)(cell % a.width, cell / a.width) + shift * a.scale - (a.scale - 1.f) / 2.f) * cell_size;
  const float2 growth = exp((float2)(load(fields + SIZE * cells), load(fields + (SIZE + 1) * cells)));
  const float2 reach = growth * sizes[anchor] * (cell_size / a.downsample / 2.f);
  float4 box = (float4)(center - reach, center + reach);
  if (a.clips) box = (float4)(fmax(box.lo, 0.f), fmin(box.hi, extent - 1.f));
  put(is_dropped ? (float4)(0.f) : box, boxes, a.boxes, row, 0, 4);
}
#endif

#ifdef WITH_shortlist
// A work-group lists the scores of one line that are over the threshold, as pyx/engine/shortlist.h reads them.
// Each work-item takes a stretch of the line, which keeps them in order. `taken` starts as 0.
kernel void shortlist(IN x, global int* taken, global int2* restrict pairs, ShortlistLines a) {
  local int starts[GROUP];
  const int id = get_local_id(0), size = get_local_size(0), line = get_group_id(0);
  const int share = (a.length + size - 1) / size, begin = id * share, end = min(begin + share, a.length);
  x += a.x.at + line * a.length;
  int count = 0;
#pragma unroll 8
  for (int i = begin; i < end; ++i) count += load(x + i) > a.threshold;
  starts[id] = count;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (!id) {
    int total = 0;
    for (int member = 0; member < size; ++member) total += starts[member];
    int next = atomic_add(taken, total);
    pairs[line] = (int2)(next, total);
    for (int member = 0; member < size && total; ++member) {
      const int own = starts[member];
      starts[member] = next, next += own;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (!count || starts[id] + count > a.capacity) return;
  pairs += a.lines + starts[id];
  ROLLED for (int i = begin; i < end; ++i) {
    const float score = load(x + i);
    if (score > a.threshold) *pairs++ = (int2)(i, as_int(score));
  }
}
#endif
