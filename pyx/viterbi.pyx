"""The best path through a linear-chain CRF, as Fluid's crf_decoding and as Paddle 2's viterbi_decode."""

cimport cython
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

import numpy as np

from paddle_lite_py._native.operator import register
from paddle_lite_py.framework import Error
from paddle_lite_py.ops._lod import checked_lengths, row_offsets

from paddle_lite_py._native.kernels cimport Index
from paddle_lite_py._native.operator cimport Operator
from paddle_lite_py._native.planned cimport Value, float_address, floats_of
from paddle_lite_py._native.sequence cimport SequenceOperator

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

    cdef vector[Index] offsets
    cdef Index tags
    cdef const float* table
    cdef Value paths

    data_slots = ("Emission",)
    lod_from = "Emission"

    cdef int plan(self) except -1:
        if self.has_input("Length") or self.has_input("Label"):
            self.decline()
        self.offsets = self.take_sequences()
        self.tags = self.x.shape[-1]
        if len(self.x.shape) != 2 or not self.tags or self.input("Transition").shape != (self.tags + 2, self.tags):
            self.decline()
        self.held.append(self.padded_vector("Transition", (self.tags + 2) * self.tags))
        self.table = float_address(self.held[0])
        self.paths = self.result("ViterbiPath", (self.rows, 1), np.dtype(np.int64))
        self.reserve(self.x.size)
        return 0

    cdef int execute(self) except -1 nogil:
        cdef size_t index
        cdef Index start, steps
        cdef int64_t* paths = <int64_t*>self.paths.memory.data
        for index in range(self.offsets.size() - 1):
            start, steps = self.offsets[index], self.offsets[index + 1] - self.offsets[index]
            if steps:
                emissions = floats_of(self.x) + start * self.tags
                _decode_one[float](emissions, self.table, steps, self.tags, self.scratch, paths + start)
        return 0

    def compute_general(self):
        emissions, table = self.input("Emission"), self.input("Transition")
        if self.has_input("Length"):
            paths, _, lengths = _decode_padded(emissions, table, self.input("Length"))
            counted = np.arange(paths.shape[1]) < lengths[:, None]
        elif emissions.ndim == 2:
            offsets = row_offsets(self, "Emission")
            paths, counted = _decode(emissions, table, offsets[:-1], np.diff(offsets))[0][:, None], True
        else:
            raise Error("without Length, Emission must be a matrix")
        if self.has_input("Label"):
            paths = ((paths == self.input("Label").reshape(paths.shape)) & counted).astype(np.int64)
        self.set_output("ViterbiPath", paths)


@register("viterbi_decode")
class ViterbiDecode(Operator):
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
