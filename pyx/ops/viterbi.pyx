"""The best path through a linear-chain CRF, as Fluid's crf_decoding and as Paddle 2's viterbi_decode."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py._native.typed import UNKNOWN
from paddle_lite_py.framework import Error
from paddle_lite_py.ops._lod import checked_lengths, row_offsets

from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.operator cimport Operator
from paddle_lite_py._native.planned cimport float_address
from paddle_lite_py._native.sequence cimport SequenceOperator, read_lengths
from paddle_lite_py._native.values cimport Dims, Tensor, dims_of, fail, kFloat32, kInt64

ctypedef fused Real:
    float
    double

cdef extern from *:
    """
    // best[tag] = max over earlier tags of before[earlier] + moves[earlier][tag], for Parts * Lanes tags at once.
    // In this form the compiler keeps each part's maxima in a vector register.
    template <int Parts, int Lanes, class Real>
    static inline void best_moves_of(const Real *before, const Real *moves, Py_ssize_t tags, Real *best) {
        Real most[Parts][Lanes];
        #pragma GCC unroll 4
        for (int part = 0; part < Parts; part++) {
            for (int lane = 0; lane < Lanes; lane++) most[part][lane] = before[0] + moves[part * Lanes + lane];
        }
        for (Py_ssize_t earlier = 1; earlier < tags; earlier++) {
            const Real *row = moves + earlier * tags;
            #pragma GCC unroll 4
            for (int part = 0; part < Parts; part++) {
                #pragma GCC unroll 1
                for (int lane = 0; lane < Lanes; lane++) {
                    Real score = before[earlier] + row[part * Lanes + lane];
                    most[part][lane] = score > most[part][lane] ? score : most[part][lane];
                }
            }
        }
        #pragma GCC unroll 4
        for (int part = 0; part < Parts; part++) {
            for (int lane = 0; lane < Lanes; lane++) best[part * Lanes + lane] = most[part][lane];
        }
    }

    template <class Real>
    static void best_moves(const Real *before, const Real *moves, Py_ssize_t tags, Real *best) {
        Py_ssize_t tag = 0;
        for (; tag + 16 <= tags; tag += 16) best_moves_of<4, 4>(before, moves + tag, tags, best + tag);
        if (tag && tag < tags) return best_moves_of<4, 4>(before, moves + tags - 16, tags, best + tags - 16);
        for (; tag < tags; tag++) best_moves_of<1, 1>(before, moves + tag, tags, best + tag);
    }
    """
    void best_moves[T](const T *before, const T *moves, Index tags, T *best) noexcept nogil


cdef Index _best_tag(const Real *scores, const Real *bonus, Index stride, Index tags) noexcept nogil:
    cdef Index tag, best = 0
    cdef Real most = scores[0] + bonus[0]
    for tag in range(1, tags):
        if scores[tag] + bonus[tag * stride] > most:
            best, most = tag, scores[tag] + bonus[tag * stride]
    return best


cdef Real _decode_one(
    const Real *emissions, const Real *table, Index steps, Index tags, Real *scores, int64_t *path
) noexcept nogil:
    cdef const Real *stop = table + tags
    cdef const Real *moves = table + 2 * tags
    cdef Index step, tag, last
    for tag in range(tags):
        scores[tag] = table[tag] + emissions[tag]
    for step in range(1, steps):
        best_moves(scores + (step - 1) * tags, moves, tags, scores + step * tags)
        for tag in range(step * tags, (step + 1) * tags):
            scores[tag] += emissions[tag]
    # The forward pass keeps no back pointers: finding one again costs a single column.
    last = path[steps - 1] = _best_tag(scores + (steps - 1) * tags, stop, 1, tags)
    for step in range(steps - 2, -1, -1):
        path[step] = _best_tag(scores + step * tags, moves + path[step + 1], tags, tags)
    return scores[(steps - 1) * tags + last] + stop[last]


@cython.boundscheck(False)
cdef _decode_all(
    const Real[:, ::1] emissions,
    const Real[:, ::1] table,
    const int64_t[::1] starts,
    const int64_t[::1] lengths,
    Real[:, ::1] scores,
    int64_t[::1] paths,
    Real[::1] totals,
):
    cdef Index index, start
    with nogil:
        for index in range(starts.shape[0]):
            start = starts[index]
            if lengths[index]:
                totals[index] = _decode_one(
                    &emissions[start, 0], &table[0, 0], lengths[index], table.shape[1], &scores[0, 0], &paths[start]
                )


cdef tuple _decode(emissions, table, starts, lengths):
    """A tag for each row of `emissions` (0 outside the sequences), and each sequence's score.

    The rows of `table` are the scores for starting in each tag, for stopping in it, and then for each move.
    """
    rows, tags = emissions.shape
    if not tags or table.shape != (tags + 2, tags):
        raise Error(f"the transitions do not fit {tags} tags")
    if len(starts) != len(lengths) or ((starts < 0) | (lengths < 0) | (starts + lengths > rows)).any():
        raise Error("a sequence is out of range")
    real = np.float64 if emissions.dtype == np.float64 else np.float32
    emissions, table = np.ascontiguousarray(emissions, real), np.ascontiguousarray(table, real)
    starts, lengths = np.ascontiguousarray(starts, np.int64), np.ascontiguousarray(lengths, np.int64)
    scores = np.empty((lengths.max(initial=0), tags), real)
    paths, totals = np.zeros(rows, np.int64), np.zeros(len(starts), real)
    if real is np.float64:
        _decode_all[double](emissions, table, starts, lengths, scores, paths, totals)
    else:
        _decode_all[float](emissions, table, starts, lengths, scores, paths, totals)
    return paths, totals


cdef tuple _decode_padded(emissions, table, lengths):
    """As `_decode`, for [batch, steps, tags]; also gives the lengths as a vector."""
    if emissions.ndim != 3:
        raise Error("with Length, the emissions must be [batch, steps, tags]")
    batch, steps, tags = emissions.shape
    lengths = checked_lengths(lengths, batch, steps)
    paths, totals = _decode(emissions.reshape(batch * steps, tags), table, np.arange(batch) * steps, lengths)
    return paths.reshape(batch, steps), totals, lengths


cdef class CrfDecoding(SequenceOperator):
    """With a Label, gives 1 where the path agrees with it and 0 elsewhere."""

    cdef vector[Index] padded_lengths
    cdef Index tags
    cdef const float* table
    cdef Tensor* transitions
    cdef Tensor* lengths
    cdef Tensor* paths
    cdef bint compares

    data_slots = ("Emission", "Length", "Label")
    host_slots = ("Length", "Label")
    weight_slots = ("Transition",)
    lod_from = "Emission"

    cdef void* parameters_address(self) noexcept nogil:
        return &self.padded_lengths

    cdef int connect(self) except -1:
        self.transitions, self.lengths = self.argument("Transition"), self.optional_argument("Length")
        self.paths, self.compares = self.result("ViterbiPath"), self.has_input("Label")
        return SequenceOperator.connect(self)

    cdef int infer(self) except -1 nogil:
        cdef Dims shape = self.x.shape
        if self.lengths is not NULL:
            if shape.rank != 3:
                fail("with Length, the emissions must be [batch, steps, tags]")
            return self.declare(self.paths, shape.part(0, 2), kInt64)
        if shape.rank != 2:
            fail("without Length, Emission must be a matrix")
        self.take_sequences()
        return self.declare(self.paths, dims_of(self.rows, 1), kInt64)

    cdef int plan(self) except -1 nogil:
        self.tags = self.x.shape[-1]
        if not self.tags or self.transitions.shape != dims_of(self.tags + 2, self.tags):
            fail("the transitions do not fit {} tags", self.tags)
        self.node.scratch_floats = self.x.size
        return self.use_numpy() if self.compares or self.x.dtype != kFloat32 else 0

    cdef int place(self) except -1 nogil:
        return self.need_weights(0)

    cdef int load_weights(self) except -1:
        self.held = [self.padded_vector("Transition", self.transitions.size)]
        self.table = float_address(self.held[0])
        return 0

    cdef void decode(self, Index start, Index steps) noexcept nogil:
        cdef const float* emissions = self.x.floats() + start * self.tags
        cdef int64_t* path = <int64_t*>self.paths.data + start
        if steps:
            _decode_one[float](emissions, self.table, steps, self.tags, self.node.scratch, path)

    cdef int check_items(self) except -1 nogil:
        if self.lengths is NULL:
            return 0
        return read_lengths(self.lengths, self.x.shape[0], self.x.shape[1], self.padded_lengths)

    cdef int execute(self) except -1 nogil:
        cdef Index index
        if self.lengths is NULL:
            for index in range(self.sequence_count):
                self.decode(self.offsets[index], self.offsets[index + 1] - self.offsets[index])
            return 0
        self.check_items()
        memset(self.paths.data, 0, self.paths.size * sizeof(int64_t))
        for index in range(self.x.shape[0]):
            self.decode(index * self.x.shape[1], self.padded_lengths[index])
        return 0

    def compute_general(self):
        emissions, table = self.input("Emission"), self.input("Transition")
        if self.has_input("Length"):
            paths, _, lengths = _decode_padded(emissions, table, self.input("Length"))
            counted = np.arange(paths.shape[1]) < lengths[:, None]
        else:
            offsets = row_offsets(self, "Emission")
            paths, counted = _decode(emissions, table, offsets[:-1], np.diff(offsets))[0][:, None], True
        if self.has_input("Label"):
            paths = ((paths == self.input("Label").reshape(paths.shape)) & counted).astype(np.int64)
        self.set_output("ViterbiPath", paths)


@register("viterbi_decode")
class ViterbiDecode(Operator):
    def _infer(self):
        emissions = self._type("Input")
        if emissions.rank != 3:
            raise Error("with Length, the emissions must be [batch, steps, tags]")
        self._declare("Scores", emissions.shape[:1], np.float64 if emissions.dtype == np.float64 else np.float32)
        self._declare("Path", (emissions.shape[0], UNKNOWN), np.int64)

    def compute(self):
        emissions, moves = self.input("Input"), self.input("Transition")
        if moves.ndim != 2:
            raise Error("Transition must be a matrix")
        if self.attr("include_bos_eos_tag", True):
            ends = moves[[-1, -2]]
        else:
            ends = np.zeros((2, moves.shape[1]), moves.dtype)
        paths, totals, lengths = _decode_padded(emissions, np.concatenate([ends, moves]), self.input("Length"))
        if emissions.shape[1]:
            # Paddle scores an empty sequence by the best start in its padding.
            empty = lengths == 0
            totals[empty] = (emissions[empty, 0] + ends[0]).max(axis=1)
        self.set_output("Scores", totals)
        self.set_output("Path", paths[:, : lengths.max(initial=0)])


register("crf_decoding")(CrfDecoding)
