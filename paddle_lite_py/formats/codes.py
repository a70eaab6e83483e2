"""What the numbers in a program's file stand for."""

# The release whose vocabulary descs are in, as a program's `version`.
PADDLE_2_6_2 = 2_006_002

# The field of Attr that holds the value, indexed by Paddle's AttrType.
ATTR_FIELDS = (
    *("i", "f", "s", "ints", "floats", "strings", "b", "bools", "block", "l", "blocks", "longs", "doubles"),
    *("var", "vars", "d", "scalar", "scalars"),
)

VAR_KINDS = {
    7: "lod_tensor",
    8: "selected_rows",
    9: "feed_minibatch",
    10: "fetch_list",
    11: "step_scopes",
    12: "lod_rank_table",
    13: "lod_tensor_array",
    14: "place_list",
    15: "reader",
    17: "raw",
    18: "tuple",
    25: "string",
    26: "strings",
    27: "vocab",
    28: "feed_list",
    30: "sparse_coo",
    31: "sparse_csr",
}
