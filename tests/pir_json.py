"""Write small Paddle 3 JSON programs."""

import itertools
import json
import math
from contextlib import contextmanager

import numpy as np

import paddle_lite_py as pl

ARRAY = {"#": "1.t_dense_tensor_array", "D": [{"#": "0.t_f32"}, [], "NCHW"]}


def tensor(shape, dtype="float32"):
    tag = dtype.replace("float", "f").replace("int", "i")
    return {"#": "0.t_dtensor", "D": [{"#": f"0.t_{tag}"}, list(shape), "NCHW", [], 0]}


def vector(*types):
    return {"#": "0.t_vec", "D": list(types)}


def _attribute(name, value):
    if name == "dtype":
        return {"#": "1.a_dtype", "D": value}
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [_attribute("", item) for item in value]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"#": "0.a_f64", "VD": {"inf": "INF", "-inf": "-INF", "nan": "NaN"}[str(value)]}
    return {"#": "0.a_" + {bool: "bool", int: "i64", float: "f64", str: "str"}[type(value)], "D": value}


class Source:
    """Values are their ids. 0 is an absent operand."""

    def __init__(self, version=4):
        self.version = version
        self.ops = []
        self.types = {}
        self._ids = itertools.count(1)
        self._arg_ids = itertools.count(-1, -1)

    def _result(self, value_type):
        value = next(self._ids)
        self.types[value] = value_type
        return {"%": value, "TT": value_type}

    def op(self, name, operands=(), *types, regions=None, **attrs):
        """With no `types`, the one result is like the first operand. Returns the result, or a list of several."""
        results = [self._result(each) for each in types or [self.types[operands[0]]]]
        self.ops.append(
            {
                "#": name if "." in name else f"1.{name}",
                "A": [{"N": key.rstrip("_"), "AT": _attribute(key, value)} for key, value in attrs.items()],
                "I": [{"%": operand} for operand in operands],
                "O": results,
                **({"regions": regions} if regions else {}),
            }
        )
        return results[0]["%"] if len(results) == 1 else [result["%"] for result in results]

    def data(self, name, shape, dtype="float32"):
        return self.op("data", [], tensor(shape, dtype), name_=name)

    def parameter(self, name, shape, persistable=True, dtype="float32"):
        result = self._result(tensor(shape, dtype))
        self.ops.append({"#": "p", "A": [0, 1, 1, name], "O": result, "OA": [int(persistable), 0, 1]})
        return result["%"]

    def full(self, value, dtype="float32", shape=(1,)):
        return self.op("full", [], tensor(shape, dtype), value=float(value), shape=list(shape), dtype=dtype)

    def ints(self, *values):
        return self.op("full_int_array", [], tensor([len(values)], "int64"), value=list(values), dtype="int64")

    def combine(self, *values):
        return self.op("0.combine", values, vector(*map(self.types.get, values)))

    def scale(self, x, scale=1, bias=0):
        return self.op("scale", [x, self.full(scale)], bias=float(bias), bias_after_scale=True)

    def less(self, x, y):
        return self.op("less_than", [x, y], tensor([1], "bool"))

    @contextmanager
    def region(self, regions, *like):
        """Append a region to `regions`, and give its arguments, which have the types of the values `like`."""
        args = {next(self._arg_ids): self.types[value] for value in like}
        self.types.update(args)
        outer, self.ops = self.ops, []
        yield list(args)
        regions.append({"blocks": [{"args": [{"#": key, "TT": tt} for key, tt in args.items()], "ops": self.ops}]})
        self.ops = outer

    def give(self, *values):
        self.ops.append({"#": "2.yield", "A": [], "I": [{"%": value} for value in values], "O": []})

    def repeat(self, count, body, *values):
        """`values = body(round, *values)`, `count` times."""
        regions, first = [], self.full(0, "int64")
        with self.region(regions, first, *values) as (index, *args):
            results = body(index, *args)
            following = self.scale(index, bias=1)
            self.give(self.less(following, count), following, *results)
        types = map(self.types.get, (first, *values))
        results = self.op("while", [self.less(first, count), first, *values], *types, regions=regions)
        return results[1:] if values else []

    def fetch(self, *values):
        for column, value in enumerate(values):
            self.op("fetch", [value], name_=f"fetch_name_{column}", col=column)
        return self

    def document(self):
        program = {"regions": [{"#": "region_0", "blocks": [{"#": "block_0", "args": [], "ops": self.ops}]}]}
        return {"base_code": {"magic": "pir", "trainable": True, "version": self.version}, "program": program}

    def bytes(self):
        return json.dumps(self.document()).encode()

    def load(self, params=b""):
        return pl.Loader().load_bytes(self.bytes(), params)

    def run(self, *feeds):
        return pl.Predictor(self.load(), optimize=False).run([np.asarray(feed) for feed in feeds])


def evaluate(name, operands, *types, version=4, **attrs):
    """The first result of one operation. An array among `operands` is fed, a list is a constant, None is absent."""
    source, feeds, values = Source(version), [], []
    for operand in operands:
        if isinstance(operand, np.ndarray):
            values.append(source.data(f"x{len(feeds)}", operand.shape, operand.dtype.name))
            feeds.append(operand)
        else:
            values.append(0 if operand is None else source.ints(*operand))
    results = source.op(name, values, *types, **attrs)
    return source.fetch(results[0] if len(types) > 1 else results).run(*feeds)[0]
