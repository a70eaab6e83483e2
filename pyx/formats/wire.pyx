"""Read protobuf's wire format straight into descs, since importing protobuf takes longer than loading a small model.

The field numbers are those of formats/schema.py. As in protobuf, a field that is unknown, or that has another wire
type than expected, is skipped, and a field that is absent is zero.
"""

cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy
from libcpp.vector cimport vector

from paddle_lite_py.formats.codes import ATTR_FIELDS, VAR_KINDS
from paddle_lite_py.framework import BlockDesc, BlockIndex, Error, OpDesc, ProgramDesc, VarDesc
from paddle_lite_py.framework.dtypes import DECLARED_DTYPES

__all__ = ["Malformed", "read_program", "read_tensor_header"]


class Malformed(ValueError):
    """The bytes are not a message."""


cdef enum Wire:
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    FIXED32 = 5


cdef enum Kind:
    INT32, INT64, BOOL, FLOAT, DOUBLE, TEXT, BLOCK, SCALAR


cdef struct Span:
    const uint8_t* at
    const uint8_t* end


cdef struct Field:
    uint32_t number
    int wire
    # A delimited field has `content`, and any other `bits`.
    uint64_t bits
    Span content


cdef struct AttrLayout:
    uint32_t number
    Kind kind
    bint repeats


# For each of ATTR_FIELDS: its number in an Attr, the kind of its values, and whether it repeats.
cdef dict _LAYOUTS = {
    "i": (3, INT32, False),
    "f": (4, FLOAT, False),
    "s": (5, TEXT, False),
    "ints": (6, INT32, True),
    "floats": (7, FLOAT, True),
    "strings": (8, TEXT, True),
    "b": (10, BOOL, False),
    "bools": (11, BOOL, True),
    "block": (12, BLOCK, False),
    "l": (13, INT64, False),
    "blocks": (14, BLOCK, True),
    "longs": (15, INT64, True),
    "doubles": (16, DOUBLE, True),
    "var": (17, TEXT, False),
    "vars": (18, TEXT, True),
    "d": (19, DOUBLE, False),
    "scalar": (20, SCALAR, False),
    "scalars": (21, SCALAR, True),
}

cdef enum:
    RECENT_TEXT_BITS = 12
    LONGEST_RECENT_TEXT = 512
    HASHED_WORDS = 6
    WINDOW_BYTES = 32 << 10
    # A tag and a number, each as long as it can be written.
    LONGEST_HEAD = 20

cdef vector[AttrLayout] _layouts = [
    dict(zip(("number", "kind", "repeats"), _LAYOUTS[field_name])) for field_name in ATTR_FIELDS
]
cdef int _VAR = ATTR_FIELDS.index("var"), _VARS = ATTR_FIELDS.index("vars")
cdef list _recent_texts = [""] * (1 << RECENT_TEXT_BITS)
cdef Field _ABSENT = Field(0, VARINT, 0, Span(NULL, NULL))


@cython.final
cdef class _Window:
    """A stream, a little at a time. Fresh memory for all of a program would take longer to get than to parse."""

    cdef object stream
    cdef bytes data
    cdef Span unparsed
    # Places in the stream: of the first unparsed byte, and of its end.
    cdef uint64_t position, size

    def __cinit__(self, stream):
        self.stream, self.size, self.data = stream, stream.seek(0, 2), b""
        self.unparsed = _span_of(self.data)
        stream.seek(0)

    cdef Span ahead(self, uint64_t count) except *:
        """So many bytes from `position`, or as many as there are."""
        cdef uint64_t held = self.unparsed.end - self.unparsed.at
        if held < count:
            self.data = self.unparsed.at[:held] + self.stream.read(max(count - held, <uint64_t>WINDOW_BYTES))
            self.unparsed, held = _span_of(self.data), len(self.data)
        return Span(self.unparsed.at, self.unparsed.at + min(count, held))

    cdef void skip(self, uint64_t count) noexcept:
        self.unparsed.at += count
        self.position += count

    cdef bint next(self, Field* field, uint64_t end) except -1:
        """The next field before `end`. A delimited one has its length in `bits`, and `content` is to take it."""
        if self.position == end:
            return False
        cdef Span head = self.ahead(min(end - self.position, <uint64_t>LONGEST_HEAD))
        _read_tag(&head, field)
        if field.wire == DELIMITED:
            field.bits = _varint(&head)
        else:
            _read_value(&head, field)
        self.skip(head.at - self.unparsed.at)
        if field.wire == DELIMITED and field.bits > end - self.position:
            raise Malformed("a field runs past the end")
        return True

    cdef Span content(self, const Field& field) except *:
        """It lasts until the next call."""
        cdef Span found = self.ahead(field.bits), taken
        _take(&found, field.bits, &taken)
        self.skip(field.bits)
        return taken


def read_program(stream, frozenset unwanted not None=frozenset()):
    """Attributes whose names are in `unwanted` are skipped."""
    cdef _Window window = _Window(stream)
    cdef Field field
    cdef Span content
    program = ProgramDesc()
    while window.next(&field, window.size):
        if _is(field, 1, DELIMITED):
            program.blocks.append(_block(window, window.position + field.bits, len(program.blocks), unwanted))
        elif field.wire == DELIMITED:
            content = window.content(field)
            if field.number == 4:
                program.version = _last(content, 1, INT64)
            elif field.number == 5:
                _add_op_versions(content, program._op_versions)
    return program


def read_tensor_header(bytes data not None):
    """The dtype's code and the shape."""
    return _tensor(_span_of(data))


cdef Span _span_of(bytes data) noexcept:
    cdef const uint8_t* start = data
    return Span(start, start + len(data))


cdef inline uint64_t _varint(Span* span) except? 0xffffffffffffffff:
    cdef uint64_t value = 0
    cdef int shift = 0
    cdef uint8_t byte
    while span.at != span.end and shift < 64:
        byte = span.at[0]
        span.at += 1
        value |= <uint64_t>(byte & 0x7f) << shift
        if byte < 0x80:
            return value
        shift += 7
    raise Malformed("a number does not end")


cdef inline int _take(Span* span, uint64_t size, Span* taken) except -1:
    if size > <uint64_t>(span.end - span.at):
        raise Malformed("a field runs past the end")
    taken.at = span.at
    span.at += size
    taken.end = span.at
    return 0


cdef inline int _read_value(Span* span, Field* field) except -1:
    cdef Span fixed
    if field.wire == VARINT:
        field.bits = _varint(span)
    elif field.wire == DELIMITED:
        _take(span, _varint(span), &field.content)
    elif field.wire == FIXED32 or field.wire == FIXED64:
        _take(span, 4 if field.wire == FIXED32 else 8, &fixed)
        field.bits = 0
        while fixed.end != fixed.at:
            fixed.end -= 1
            field.bits = field.bits << 8 | fixed.end[0]
    else:
        raise Malformed("a field has an unknown wire type")
    return 0


cdef inline int _read_tag(Span* message, Field* field) except -1:
    cdef const uint8_t* start = message.at
    cdef uint64_t tag = _varint(message)
    if tag >> 3 == 0 or tag >> 32 or message.at - start > 5:
        raise Malformed("a field has no valid number")
    field.number, field.wire = tag >> 3, tag & 7
    return 0


cdef inline bint _next(Span* message, Field* field) except -1:
    if message.at == message.end:
        return False
    _read_tag(message, field)
    _read_value(message, field)
    return True


cdef inline bint _is(const Field& field, uint32_t number, int wire) noexcept:
    return field.number == number and field.wire == wire


cdef int _wire_of(Kind kind) noexcept:
    if kind == TEXT or kind == SCALAR:
        return DELIMITED
    if kind == FLOAT:
        return FIXED32
    return FIXED64 if kind == DOUBLE else VARINT


cdef str _text(Span span):
    """Names, and the lines of the call stack that Paddle notes on each operator, recur. Most are decoded only once."""
    cdef Py_ssize_t size = span.end - span.at, recent_size
    cdef size_t place = _hash(span) >> (64 - RECENT_TEXT_BITS)
    cdef str text = _recent_texts[place]
    cdef const char* recent = PyUnicode_AsUTF8AndSize(text, &recent_size)
    if size == recent_size and (size == 0 or memcmp(recent, span.at, size) == 0):
        return text
    text = PyUnicode_DecodeUTF8(<const char*>span.at, size, "surrogateescape")
    if size <= LONGEST_RECENT_TEXT and text.isascii():
        _recent_texts[place] = text
    return text


cdef uint64_t _hash(Span span) noexcept:
    """Of the length and the last bytes, which is where names and line numbers differ. Its high bits are the best."""
    cdef uint64_t golden_ratio = 0x9e3779b97f4a7c15ULL, total = span.end - span.at, word
    cdef Py_ssize_t size = span.end - span.at, back
    for back in range(min(size // 8, HASHED_WORDS)):
        memcpy(&word, span.end - 8 * (back + 1), 8)
        total = (total ^ word ^ total >> 32) * golden_ratio
    word = 0
    for back in range(size % 8):
        word = word << 8 | span.at[back]
    return (total ^ word ^ total >> 32) * golden_ratio


cdef _value(Field field, Kind kind):
    cdef uint32_t low_bits = <uint32_t>field.bits
    cdef float single
    cdef double wide
    if kind == INT32:
        return <int32_t>low_bits
    if kind == INT64:
        return <int64_t>field.bits
    if kind == BOOL:
        return field.bits != 0
    if kind == FLOAT:
        memcpy(&single, &low_bits, sizeof(single))
        return single
    if kind == DOUBLE:
        memcpy(&wide, &field.bits, sizeof(wide))
        return wide
    if kind == BLOCK:
        return BlockIndex(<int32_t>low_bits)
    return _text(field.content) if kind == TEXT else _scalar(field.content)


cdef Field _find(Span message, uint32_t number, int wire) except *:
    """Of several, the last counts."""
    cdef Field field, found = _ABSENT
    while _next(&message, &field):
        if _is(field, number, wire):
            found = field
    return found


cdef _last(Span message, uint32_t number, Kind kind):
    return _value(_find(message, number, _wire_of(kind)), kind)


cdef list _all(Span message, uint32_t number, Kind kind):
    """Repeated numbers may be a field each, or packed into one."""
    cdef Field field, item = _ABSENT
    cdef list values = []
    item.wire = _wire_of(kind)
    while _next(&message, &field):
        if _is(field, number, item.wire):
            values.append(_value(field, kind))
        elif _is(field, number, DELIMITED):
            while field.content.at != field.content.end:
                _read_value(&field.content, &item)
                values.append(_value(item, kind))
    return values


cdef _scalar(Span message):
    cdef Span parts = _find(message, 5, DELIMITED).content
    scalar_type = _last(message, 1, INT32)
    if scalar_type == 1:
        return _last(message, 2, BOOL)
    if scalar_type == 2:
        return _last(message, 3, INT64)
    if scalar_type == 3:
        return _last(message, 4, DOUBLE)
    return complex(_last(parts, 1, DOUBLE), _last(parts, 2, DOUBLE))


cdef int _add_op_versions(Span message, dict versions) except -1:
    cdef Field pair
    while _next(&message, &pair):
        if _is(pair, 1, DELIMITED):
            versions[_last(pair.content, 1, TEXT)] = _last(_find(pair.content, 2, DELIMITED).content, 1, INT64)
    return 0


cdef _block(_Window window, uint64_t end, index, frozenset unwanted):
    cdef Field field
    cdef Span content
    cdef list ops = [], variables = []
    parent = 0
    while window.next(&field, end):
        if _is(field, 2, VARINT):
            parent = _value(field, INT32)
        elif field.wire == DELIMITED:
            content = window.content(field)
            if field.number == 3:
                variables.append(_var(content))
            elif field.number == 4:
                ops.append(_op(content, unwanted))
    return BlockDesc(index, parent, ops, variables)


cdef _op(Span message, frozenset unwanted):
    cdef Field field, type_field = _ABSENT
    cdef Span rest = message
    cdef dict inputs = {}, outputs = {}
    while _next(&rest, &field):
        if _is(field, 1, DELIMITED):
            inputs[_last(field.content, 1, TEXT)] = _all(field.content, 2, TEXT)
        elif _is(field, 2, DELIMITED):
            outputs[_last(field.content, 1, TEXT)] = _all(field.content, 2, TEXT)
        elif _is(field, 3, DELIMITED):
            type_field = field
    cdef dict attrs = {}, attr_types = {}
    op = OpDesc(_value(type_field, TEXT), inputs, outputs, attrs, attr_types)
    while _next(&message, &field):
        if _is(field, 4, DELIMITED) and not _is_unwanted(field.content, unwanted):
            _add_attr(field.content, op, attrs, attr_types)
    return op


cdef bint _is_unwanted(Span attr, frozenset unwanted) except -1:
    """Writers put the name first, so the value need not be looked at."""
    cdef Field first
    return len(unwanted) and _next(&attr, &first) and _is(first, 1, DELIMITED) and _text(first.content) in unwanted


cdef int _add_attr(Span message, op, dict attrs, dict attr_types) except -1:
    cdef Field field, name_field = _ABSENT, type_field = _ABSENT
    cdef Span rest = message
    while _next(&rest, &field):
        if _is(field, 1, DELIMITED):
            name_field = field
        elif _is(field, 2, VARINT):
            type_field = field
    name = _value(name_field, TEXT)
    cdef int32_t attr_type = <int32_t><uint32_t>type_field.bits
    if not 0 <= attr_type < <int32_t>_layouts.size():
        raise Error(f"attribute {name!r} of operator {op.type} has unknown type {attr_type}")
    cdef AttrLayout layout = _layouts[attr_type]
    value = _all(message, layout.number, layout.kind) if layout.repeats else _last(message, layout.number, layout.kind)
    if attr_type == _VAR:
        op.inputs[f"@{name}"] = [value]
    elif attr_type == _VARS:
        op.inputs[f"@{name}[]"] = value
    else:
        attrs[name], attr_types[name] = value, attr_type
    return 0


cdef _var(Span message):
    cdef Span var_type = _find(message, 2, DELIMITED).content
    cdef Field described = _ABSENT
    code = _last(var_type, 1, INT32)
    kind = VAR_KINDS.get(code) or f"kind_{code}"
    if kind == "lod_tensor" or kind == "lod_tensor_array":
        described = _find(var_type, 3 if kind == "lod_tensor" else 4, DELIMITED)
    shape, dtype, lod_level = None, None, 0
    if described.number:
        dtype_code, shape = _tensor(_find(described.content, 1, DELIMITED).content)
        dtype, lod_level = DECLARED_DTYPES.get(dtype_code), _last(described.content, 2, INT32)
    _check_var_types(message)
    saved = message.at[: message.end - message.at]
    return VarDesc(_last(message, 1, TEXT), shape, dtype, _last(message, 3, BOOL), lod_level, kind, saved)


cdef int _check_var_types(Span message) except -1:
    """Saving gives a variable's bytes to protobuf, which also parses the parts that are of no use here."""
    cdef Field var_type, described, tensor
    while _next(&message, &var_type):
        while _is(var_type, 2, DELIMITED) and _next(&var_type.content, &described):
            if _is(described, 3, DELIMITED) or _is(described, 4, DELIMITED):
                while _next(&described.content, &tensor):
                    if _is(tensor, 1, DELIMITED):
                        _all(tensor.content, 2, INT64)
    return 0


cdef tuple _tensor(Span message):
    return _last(message, 1, INT32), tuple(_all(message, 2, INT64))
