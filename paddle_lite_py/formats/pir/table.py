"""Operations that are one of Paddle 2.6's operators under other names."""

from .builder import Translation
from .constants import SHAPE
from .rules import Ints, Number, Rule


def _family(pairs: str, *operands: str | Number | Ints, out: str = "Out", **adds: int) -> dict[str, Rule]:
    """Rules with the same slots, from words that are a shared name or `operation:operator`."""
    names = [word.split(":") for word in pairs.split()]
    return {pair[0]: Rule(pair[-1], *operands, out=out, rename="", newer=None, **adds) for pair in names}


def _real(attr: str, slot: str = "") -> Number:
    return Number(attr, slot, convert=float)


_ONE_INPUT = """
    abs angle as_complex as_real assign assign_array:assign bernoulli bitwise_not celu channel_shuffle cholesky
    clip_by_norm conj diag:diag_v2 eigvals elu fft_c2c fft_c2r fft_r2c fill_diagonal flatten:flatten_contiguous_range
    flip frame gelu gumbel_softmax hardshrink:hard_shrink hardsigmoid:hard_sigmoid hardtanh:brelu imag is_empty
    isfinite:isfinite_v2 isinf:isinf_v2 isnan:isnan_v2 l1_norm log_softmax logcumsumexp logical_not logit logsigmoid
    matrix_power maxout mean_all:mean overlap_add p_norm pixel_shuffle pixel_unshuffle poisson real relu renorm selu
    shard_index shuffle_channel sign silu soft_relu softmax softplus softsign square squared_l2_norm stanh tanh_shrink
    temporal_shift add_n:sum multi_dot sequence_softmax add_position_encoding
"""
_TWO_INPUTS = """
    bitwise_and bitwise_or bitwise_xor bmm cholesky_solve complex copysign dist dot equal_all expand_as:expand_as_v2
    fill_diagonal_tensor fmax:elementwise_fmax fmin:elementwise_fmin heaviside:elementwise_heaviside kron logical_and
    logical_or logical_xor matmul_with_flatten:mul solve triangular_solve sequence_expand lod_reset im2sequence
    bitwise_left_shift bitwise_right_shift
"""
_BROADCASTING = """
    add:elementwise_add subtract:elementwise_sub multiply:elementwise_mul maximum:elementwise_max elementwise_pow
    minimum:elementwise_min remainder:elementwise_mod equal not_equal less_than less_equal greater_than greater_equal
    floor_divide:elementwise_floordiv
"""
# They move data between devices or streams, or mark it for a debugger.
_COPIES = """
    assign_out copy_to depend memcpy memcpy_d2h memcpy_h2d npu_identity print shadow_feed share_data sync_calc_stream
"""

_AXIS = Number("axis", "AxisTensor")
_RESHAPE = Rule("reshape2", "X", Ints("shape", "Shape", "ShapeTensor"))
_TRANSPOSE = Rule("transpose2", "X", rename="perm=axis")
_EMBEDDING = Rule("lookup_table_v2", "Ids W", rename="sparse=")
_TOLERANCES = (Number("rtol", "Rtol", "float64", repr), Number("atol", "Atol", "float64", repr))

_MATHS: dict[str, Translation] = {
    **_family(_ONE_INPUT, "X"),
    **_family(_TWO_INPUTS, "X Y"),
    **_family(_BROADCASTING, "X Y", axis=-1),
    **dict.fromkeys(_COPIES.split(), lambda builder, node: builder.unary("assign", node[0], node.out)),
    **_family("det:determinant slogdet:slogdeterminant diag_embed diagonal trace numel:size shape", "Input"),
    **_family("i0 i0e i1 i1e polygamma", "x", out="out"),
    **_family("cummax cummin", "x", out="out indices"),
    **_family("allclose isclose", "Input Other", *_TOLERANCES),
    **_family("argmax:arg_max argmin:arg_min cumsum", "X", Number("axis")),
    **_family("kthvalue mode", "X", out="Out Indices"),
    **_family("eig eigh", "X", out="Eigenvalues Eigenvectors"),
    "addmm": Rule("addmm", "Input X Y", rename="alpha=Alpha beta=Beta"),
    "argsort": Rule("argsort", "X", out="Out Indices", newer={"stable": False}),
    "atan2": Rule("atan2", "X1 X2"),
    "bilinear": Rule("bilinear_tensor_product", "X Y Weight Bias"),
    "bincount": Rule("bincount", "X Weights", Number("minlength")),
    "clip": Rule("clip", "X", _real("min", "Min"), _real("max", "Max")),
    "cross": Rule("cross", "X Y", rename="axis=dim"),
    "cumprod": Rule("cumprod", "X", newer={"exclusive": False, "reverse": False}),
    "eigvalsh": Rule("eigvalsh", "X", out="Eigenvalues Eigenvectors", rename="uplo=UPLO"),
    "einsum": Rule("einsum", "Operands"),
    "frobenius_norm": Rule("frobenius_norm", "X", Ints("dim"), rename="axis=dim"),
    "histogram": Rule("histogram", "X Weight", newer={"density": False}),
    "increment": Rule("increment", "X", rename="value=step"),
    "inverse": Rule("inverse", "Input", out="Output"),
    "legacy_matmul": Rule("matmul", "X Y", rename="transpose_x=transpose_X transpose_y=transpose_Y"),
    "lerp": Rule("lerp", "X Y Weight"),
    "matmul": Rule("matmul_v2", "X Y", rename="transpose_x=trans_x transpose_y=trans_y"),
    "median": Rule("median", "X", out="Out MedianIndex?"),
    "mv": Rule("mv", "X Vec"),
    "nextafter": Rule("nextafter", "x y", out="out"),
    "norm": Rule("norm", "X", out="Out Norm"),
    "pow": Rule("pow", "X", rename="y=factor"),
    "qr": Rule("qr", "X", out="Q R"),
    "scale": Rule("scale", "X", _real("scale", "ScaleTensor")),
    "searchsorted": Rule("searchsorted", "SortedSequence Values"),
    "segment_pool": Rule("segment_pool", "X SegmentIds", out="Out SummedIds?"),
    "stft": Rule("stft", "X Window"),
    "svd": Rule("svd", "X", out="U S VH"),
    "topk": Rule("top_k_v2", "X", Number("k", "K", "int32"), out="Out Indices"),
    "trunc_divide": Rule("elementwise_floordiv", "X Y", axis=-1, round_down=False),
    "unique_consecutive": Rule("unique_consecutive", "X", out="Out Index? Counts?"),
}

_CREATION: dict[str, Translation] = {
    **_family("tril_indices triu_indices", out="out"),
    **_family("empty gaussian:gaussian_random randint", SHAPE),
    "exponential": Rule("exponential", "X", rename="lam=lambda"),
    "eye": Rule("eye", Number("num_rows"), Number("num_columns")),
    "full_batch_size_like": Rule("fill_constant_batch_size_like", "Input"),
    "linspace": Rule("linspace", "Start Stop Num"),
    "logspace": Rule("logspace", "Start Stop Num Base"),
    "multinomial": Rule("multinomial", "X", Number("num_samples")),
    "one_hot": Rule("one_hot_v2", "X", Number("depth", "depth_tensor", "int32"), dtype=5),
    "randperm": Rule("randperm"),
    "range_v2": Rule("range_v2", "Start End Step"),
    "sequence_mask": Rule("sequence_mask", "X", Number("maxlen", "MaxLenTensor", "int32"), out="Y"),
    "uniform": Rule("uniform_random", SHAPE, _real("min"), _real("max")),
    "uniform_random_batch_size_like": Rule("uniform_random_batch_size_like", "Input"),
}

_MOVEMENT: dict[str, Translation] = {
    **dict.fromkeys(("reshape", "legacy_reshape"), _RESHAPE),
    **dict.fromkeys(("transpose", "trans_layout"), _TRANSPOSE),
    **dict.fromkeys(("embedding", "sparse_weight_embedding"), _EMBEDDING),
    **_family("broadcast_tensors meshgrid unbind", "X"),
    **_family("gather_nd index_sample", "X Index"),
    "concat": Rule("concat", "X", _AXIS),
    "crop": Rule(
        "crop_tensor",
        "X",
        Ints("shape", "Shape", "ShapeTensor", "int32"),
        Ints("offsets", "Offsets", "OffsetsTensor", "int32"),
    ),
    "expand": Rule("expand_v2", "X", Ints("shape", "Shape", "expand_shapes_tensor")),
    "gather": Rule("gather", "X Index", Number("axis", "Axis")),
    "index_add": Rule("index_add", "X Index AddValue"),
    "index_put": Rule("index_put", "x indices value", out="out"),
    "index_select": Rule("index_select", "X Index", rename="axis=dim"),
    "lookup_table": Rule("lookup_table", "W Ids"),
    "masked_fill": Rule("masked_fill", "X Mask Value"),
    "masked_select": Rule("masked_select", "X Mask", out="Y"),
    "multiplex": Rule("multiplex", "X Ids"),
    "nonzero": Rule("where_index", "Condition"),
    "pad": Rule("pad", "X", _real("pad_value")),
    "pad3d": Rule("pad3d", "X", Ints("paddings", "Paddings", dtype="int32"), rename="pad_value=value"),
    "put_along_axis": Rule(
        "put_along_axis", "Input Index Value", out="Result", rename="axis=Axis reduce=Reduce include_self=Include_self"
    ),
    "repeat_interleave": Rule("repeat_interleave", "X", rename="repeats=Repeats axis=dim output_size="),
    "repeat_interleave_with_tensor_index": Rule("repeat_interleave", "X RepeatsTensor", rename="axis=dim output_size="),
    "restrict_nonzero": Rule("where_index", "Condition", rename="total_true_num="),
    "reverse": Rule("reverse", "X", Ints("axis")),
    "roll": Rule("roll", "X", Ints("shifts", "ShiftsTensor")),
    "scatter": Rule("scatter", "X Ids Updates"),
    "scatter_nd_add": Rule("scatter_nd_add", "X Index Updates"),
    "split": Rule("split", "X", Ints("sections", list_slot="SectionsTensorList"), _AXIS, num=0),
    "split_with_num": Rule("split", "X", _AXIS),
    "squeeze": Rule("squeeze2", "X", Ints("axes")),
    "take_along_axis": Rule("take_along_axis", "Input Index", out="Result", rename="axis=Axis"),
    "tile": Rule("tile", "X", Ints("repeat_times", "RepeatTimes", "repeat_times_tensor")),
    "tril": Rule("tril_triu", "X", lower=True),
    "triu": Rule("tril_triu", "X", lower=False),
    "unsqueeze": Rule("unsqueeze2", "X", Ints("axes", "AxesTensor", "AxesTensorList")),
    "unstack": Rule("unstack", "X", out="Y"),
    "view_shape": Rule("reshape2", "X", rename="dims=shape"),
    "where": Rule("where", "Condition X Y"),
}

_BATCH_NORM = Rule("batch_norm", "X Mean Variance Scale Bias", out="Y", rename="data_format=data_layout")

_LAYERS: dict[str, Translation] = {
    **dict.fromkeys(("batch_norm", "sync_batch_norm"), _BATCH_NORM),
    **_family("conv2d depthwise_conv2d conv3d conv3d_transpose", "Input Filter", out="Output"),
    **_family("conv2d_transpose depthwise_conv2d_transpose", "Input Filter", Ints("output_size"), out="Output"),
    **_family("layer_norm fast_ln:layer_norm", "X Scale Bias", out="Y Mean? Variance?"),
    **{
        name: Rule(name, "X", out="Out Mask", rename="kernel_size=ksize", newer={"ceil_mode": False})
        for name in ("max_pool2d_with_index", "max_pool3d_with_index")
    },
    **_family("fold unfold", "X", out="Y"),
    "affine_channel": Rule("affine_channel", "X Scale Bias"),
    "bce_loss": Rule("bce_loss", "X Label"),
    "cross_entropy_with_softmax": Rule("softmax_with_cross_entropy", "Logits Label", out="Softmax Loss"),
    "dropout": Rule("dropout", "X Seed", _real("dropout_prob"), out="Out Mask?", rename="mode=dropout_implementation"),
    "fc": Rule("fc", "Input W Bias"),
    "group_norm": Rule("group_norm", "X Scale Bias", out="Y Mean? Variance?", rename="data_format=data_layout"),
    "hardswish": Rule("hard_swish", "X", threshold=6.0, scale=6.0, offset=3.0),
    "instance_norm": Rule("instance_norm", "X Scale Bias", out="Y SavedMean? SavedVariance?"),
    "label_smooth": Rule("label_smooth", "X PriorDist"),
    "leaky_relu": Rule("leaky_relu", "X", rename="negative_slope=alpha"),
    "lrn": Rule("lrn", "X", out="Out MidOut?"),
    "mish": Rule("mish", "X", rename="lambda=threshold"),
    "pool2d": Rule("pool2d", "X", Ints("ksize")),
    "pool3d": Rule("pool3d", "X", rename="kernel_size=ksize"),
    "prelu": Rule("prelu", "X Alpha"),
    "relu6": Rule("relu6", "X", threshold=6.0),
    "row_conv": Rule("row_conv", "X Filter"),
    "rrelu": Rule("rrelu", "X", out="Out Noise?"),
    "sigmoid_cross_entropy_with_logits": Rule("sigmoid_cross_entropy_with_logits", "X Label pos_weight"),
    "softshrink": Rule("softshrink", "X", rename="threshold=lambda"),
    "spectral_norm": Rule("spectral_norm", "Weight U V"),
    "swish": Rule("swish", "X", beta=1.0),
    "unpool": Rule("unpool", "X Indices", Ints("output_size"), rename="padding=paddings", unpooling_type="max"),
    "unpool3d": Rule("unpool3d", "X Indices", unpooling_type="max"),
}

_VISION: dict[str, Translation] = {
    "affine_grid": Rule("affine_grid", "Theta", Ints("output_shape", "OutputShape", dtype="int32"), out="Output"),
    "anchor_generator": Rule("anchor_generator", "Input", out="Anchors Variances"),
    "bipartite_match": Rule("bipartite_match", "DistMat", out="ColToRowMatchIndices ColToRowMatchDist"),
    "box_clip": Rule("box_clip", "Input ImInfo", out="Output"),
    "box_coder": Rule("box_coder", "PriorBox PriorBoxVar TargetBox", out="OutputBox"),
    "collect_fpn_proposals": Rule(
        "collect_fpn_proposals",
        "MultiLevelRois MultiLevelScores MultiLevelRoIsNum:int32",
        out="FpnRois RoisNum",
        rename="post_nms_topn=post_nms_topN",
    ),
    "correlation": Rule("correlation", "Input1 Input2", out="Output"),
    "distribute_fpn_proposals": Rule(
        "distribute_fpn_proposals", "FpnRois RoisNum:int32", out="MultiFpnRois MultiLevelRoIsNum RestoreIndex"
    ),
    "generate_proposals": Rule(
        "generate_proposals_v2",
        "Scores BboxDeltas ImShape Anchors Variances",
        out="RpnRois RpnRoiProbs RpnRoisNum",
        rename="pre_nms_top_n=pre_nms_topN post_nms_top_n=post_nms_topN",
    ),
    "grid_sample": Rule("grid_sampler", "X Grid", out="Output"),
    "matrix_nms": Rule("matrix_nms", "BBoxes Scores", out="Out Index RoisNum"),
    "multiclass_nms3": Rule("multiclass_nms3", "BBoxes Scores RoisNum:int32", out="Out Index NmsRoisNum"),
    "nms": Rule("nms", "Boxes", out="KeepBoxesIdxs", rename="threshold=iou_threshold"),
    "prior_box": Rule("prior_box", "Input Image", out="Boxes Variances"),
    **_family("psroi_pool roi_align", "X ROIs RoisNum:int32"),
    "roi_pool": Rule("roi_pool", "X ROIs RoisNum:int32", out="Out Argmax?"),
    "yolo_box": Rule("yolo_box", "X ImgSize", out="Boxes Scores"),
}

_SEQUENCES: dict[str, Translation] = {
    "beam_search": Rule("beam_search", "pre_ids pre_scores ids scores", out="selected_ids selected_scores parent_idx"),
    "beam_search_decode": Rule("beam_search_decode", "Ids Scores", out="SentenceIds SentenceScores"),
    "crf_decoding": Rule("crf_decoding", "Emission Transition Label Length", out="ViterbiPath"),
    "ctc_align": Rule("ctc_align", "Input InputLength", out="Output OutputLength?"),
    "edit_distance": Rule("edit_distance", "Hyps Refs HypsLength RefsLength", out="SequenceNum Out"),
    "fusion_gru": Rule("fusion_gru", "X H0 WeightX WeightH Bias", out="_ _ _ _ Hidden"),
    "fusion_lstm": Rule("fusion_lstm", "X WeightX WeightH Bias H0 C0", out="Hidden Cell"),
    "gather_tree": Rule("gather_tree", "Ids Parents"),
    "gru": Rule("gru", "Input H0 Weight Bias", out="BatchGate? BatchResetHiddenPrev? BatchHidden? Hidden"),
    "gru_unit": Rule("gru_unit", "Input HiddenPrev Weight Bias", out="Gate ResetHiddenPrev Hidden"),
    "lstm": Rule("lstm", "Input H0 C0 Weight Bias", out="Hidden Cell BatchGate? BatchCellPreAct?"),
    "match_matrix_tensor": Rule("match_matrix_tensor", "X Y W", out="Out Tmp?"),
    "rnn": Rule("rnn", "Input PreState WeightList SequenceLength _", out="Out _ State _"),
    "sequence_conv": Rule(
        "sequence_conv",
        "X PaddingData Filter",
        rename="context_length=contextLength context_start=contextStart context_stride=contextStride "
        "padding_trainable=paddingTrainable",
    ),
    "sequence_pool": Rule("sequence_pool", "X", out="Out MaxIndex?"),
    "viterbi_decode": Rule("viterbi_decode", "Input Transition Length", out="Scores Path"),
}

_QUANTISATION: dict[str, Translation] = {
    **_family(
        "fake_quantize_abs_max fake_quantize_dequantize_abs_max fake_channel_wise_quantize_abs_max "
        "fake_channel_wise_quantize_dequantize_abs_max",
        "X",
        out="Out OutScale",
    ),
    **_family(
        "fake_quantize_moving_average_abs_max fake_quantize_dequantize_moving_average_abs_max",
        "X InScale _ _",
        out="Out OutScale?",
    ),
    **_family("dequantize_abs_max fake_dequantize_max_abs", "X Scale"),
    "dequantize_log": Rule("dequantize_log", "X Dict"),
    "fake_channel_wise_dequantize_max_abs": Rule("fake_channel_wise_dequantize_max_abs", "X Scales"),
    "fake_quantize_range_abs_max": Rule("fake_quantize_range_abs_max", "X InScale _", out="Out OutScale?"),
    "lookup_table_dequant": Rule("lookup_table_dequant", "W Ids"),
    "moving_average_abs_max_scale": Rule("moving_average_abs_max_scale", "X _ _", out="Out OutScale?"),
}

TRANSLATIONS = _MATHS | _CREATION | _MOVEMENT | _LAYERS | _VISION | _SEQUENCES | _QUANTISATION
