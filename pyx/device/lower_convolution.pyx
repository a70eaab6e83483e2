# cython: cdivision=True
"""Convolutions and fully connected layers, and the changes of layout around a kernel that takes channels last."""

from libc.math cimport INFINITY

from paddle_lite_py._native import conv, matmul
from paddle_lite_py._native.lowering import LOWERINGS
from paddle_lite_py.framework.access import array_in

from paddle_lite_py._native.accelerator cimport Accelerator, Strided, identity
from paddle_lite_py._native.image cimport ImageOperator
from paddle_lite_py._native.lowering cimport ceil_div, is_passed_on, round_up, window_of
from paddle_lite_py._native.values cimport dims_of

cdef enum:
    MOST_SPLITS = 32

# In microseconds, as a tile's costs are: the launch that adds up the splits, and what it does for each sum on one core.
cdef double FINISH_LATENCY = 6.5, FINISH_WORK = 2e-4
# The depthwise result is made in each step of each tile, which slows both. Up to these, it costs less than a launch.
cdef Index MOST_SEPARABLE_STEPS = 5, MOST_SEPARABLE_TILES_TO_A_CORE = 2
cdef gpu.Window POINT = gpu.Window(1, 1, 1, 0)


cdef class ImageLowering(Lowering):
    cdef int connect(self) except -1:
        self.x, self.y = self.on_device[0], self.operator.node.results[0]
        self.formats = Formats(True, True)
        if isinstance(self.operator, ImageOperator):
            self.formats = (<ImageOperator>self.operator).formats
        if not self.formats.input_channels_last:
            self.repack = self.context.kernel("repack")
        if not self.formats.result_channels_last:
            self.context.kernel("map")
        return 0

    cdef int layout_launches(self) noexcept nogil:
        return (not self.formats.input_channels_last) + (not self.formats.result_channels_last)

    cdef Image image_of(self, Tensor* tensor, bint is_last) noexcept nogil:
        """The sizes of a tensor in either layout. Its place is right only if that makes no difference."""
        cdef Dims shape = tensor.shape
        if is_last:
            return Image(self.place(tensor), shape[0], shape[1], shape[2], shape[3])
        return Image(self.place(tensor).with_pitch(shape[1]), shape[0], shape[2], shape[3], shape[1])

    cdef int pack(self, Image* x, bint is_last, Index groups, Index padded_depth, Tensor* gate) except -1 nogil:
        """Multiply by `gate`, and see that each group is `padded_depth` aligned channels, last."""
        cdef Index depth = x.channels // groups, pixels = x.height * x.width
        cdef Index alignment = 8 if self.context.tensor_cores and padded_depth % 8 == 0 else 4
        is_last = is_last or pixels == 1 or x.channels == 1
        if is_last and gate is NULL and depth == padded_depth and x.place.view(x.channels).alignment >= alignment:
            return 0
        cdef Place packed, gates = self.place(gate)
        self.temporary(x.images * pixels, groups * padded_depth, &packed)
        cdef gpu.Repack a
        a.x, a.gate, a.y = x.place.view(1), gates.view(1), packed.view(1)
        a.count, a.pixels = x.images * pixels * packed.pitch // 4, pixels
        a.groups, a.depth, a.padded_depth = groups, depth, padded_depth
        a.image_stride = pixels * x.place.pitch
        a.pixel_stride, a.channel_stride = x.place.pitch if is_last else 1, 1 if is_last else pixels
        self.driver.queue.launch_flat(self.repack, a.count, a, x.place.memory, gates.memory, packed.memory)
        x.place = packed
        return 0

    cdef int input_image(self, Image* image) except -1 nogil:
        """For a kernel that takes any pitch and alignment."""
        image[0] = self.image_of(self.x, self.formats.input_channels_last)
        return 0 if self.formats.input_channels_last else self.pack(image, False, 1, round_up(image.channels, 4), NULL)

    cdef int begin_result(self, Image* image) except -1 nogil:
        """Where the kernel should write, so that `end_result` can leave the result in the operator's layout."""
        image[0] = self.image_of(self.y, self.formats.result_channels_last)
        if self.formats.result_channels_last or image.channels == 1 or image.height * image.width == 1:
            return 0
        return self.temporary(self.y.size // image.channels, image.channels, &image.place)

    cdef int end_result(self, Image image) except -1 nogil:
        if image.place.memory == self.place(self.y).memory:
            return 0
        cdef Index row = image.width * image.channels
        cdef Strided staged = Strided(image.place, dims_of(image.height * row, 1, row, image.channels))
        return self.context.copy(self.y.shape, self.strided(self.y, self.y.shape), staged)


cdef struct Choice:
    Kernel* tile
    Index splits, share


cdef Choice _choose(Accelerator context, gpu.Conv* a, bint always_finishes) noexcept nogil:
    """The tile and the split of k that are expected to take the least time. Splitting pays while cores are idle."""
    cdef Choice best = Choice(context.tiles[0], 1, a.padded_k)
    cdef double time, least = INFINITY
    cdef Index position, wanted, splits, blocks, steps, turns
    cdef Kernel* tile
    for position in range(<Index>context.tiles.size()):
        tile, wanted = context.tiles[position], 1
        if context.forced_tile not in (-1, position):
            continue
        blocks = ceil_div(a.m, tile.m) * ceil_div(a.n, tile.n) * a.groups
        while wanted <= MOST_SPLITS:
            steps = ceil_div(ceil_div(a.padded_k, tile.step), context.forced_splits or wanted)
            splits = ceil_div(a.padded_k, steps * tile.step)
            turns = ceil_div(blocks * splits, context.cores)
            time = steps * (tile.step_latency + turns * tile.step_work) + turns * tile.end_work
            if splits > 1 or always_finishes:
                time += FINISH_LATENCY + FINISH_WORK * splits * a.m * a.n * a.groups / context.cores
            if time < least:
                least, best = time, Choice(tile, splits, steps * tile.step)
            if steps == 1 or turns > 2:
                break
            wanted += max(wanted // 3, 1)
    return best


cdef class Product(ImageLowering):
    cdef int ask_for_tiles(self) except -1:
        self.context.kernel("tiles")
        self.finish, self.repack = self.context.kernel("conv_finish"), self.context.kernel("repack")
        return 0

    cdef Filter filter_from(self, sent) except *:
        return Filter(
            self.keep(sent.buffer), sent.groups, sent.depth, sent.padded_depth, sent.n, sent.padded_k, sent.padded_n,
        )

    cdef gpu.Conv arguments(self, Image x, Image y) noexcept nogil:
        """For a 1x1 window and no epilogue. `x` comes from `pack`."""
        cdef gpu.Conv a
        cdef Filter* filter = &self.filter
        a.x, a.y = x.place.view(filter.padded_depth), y.place.view(filter.n)
        a.residual = self.place(self.residual).view(filter.n)
        a.m, a.n, a.depth, a.groups = y.images * y.height * y.width, filter.n, filter.padded_depth, filter.groups
        a.padded_k, a.padded_n, a.splits, a.share = filter.padded_k, filter.padded_n, 1, filter.padded_k
        a.height, a.width, a.out_height, a.out_width = x.height, x.width, y.height, y.width
        a.rows = a.columns = POINT
        a.activation, a.residual_last = identity(), False
        return a

    cdef int multiply(self, gpu.Conv a, Handle x, Handle y) except -1 nogil:
        cdef Handle residual = self.place(self.residual).memory
        cdef bint is_aligned = a.y.alignment == 8 and (residual is NULL or a.residual.alignment == 8)
        cdef bint always_finishes = self.context.tensor_cores and not is_aligned
        cdef Choice choice = _choose(self.context, &a, always_finishes)
        cdef Kernel* tile = choice.tile
        cdef Place partial
        a.splits, a.share = choice.splits, choice.share
        if a.splits > 1 or always_finishes:
            self.driver.temporary(<Index>a.splits * a.m, a.groups * a.padded_n, sizeof(float), partial)
        self.driver.queue.launch(
            tile, ceil_div(a.m, tile.m) * ceil_div(a.n, tile.n), a.groups * a.splits, tile.group, a,
            x, self.filter.memory, residual, y, partial.memory,
        )
        if partial.memory is NULL:
            return 0
        cdef Index items = a.m * a.groups * ceil_div(a.n, 4)
        return self.driver.queue.launch_flat(self.finish, items, a, partial.memory, self.filter.memory, residual, y)

    cdef int multiply_rows(self, Place source, Index rows, Place target, const Finish* finish) except -1 nogil:
        """For dense matrices. `finish` may be null."""
        cdef Index depth = self.filter.depth, n = self.filter.n
        cdef Image x = Image(source.with_pitch(depth), 1, 1, rows, depth)
        self.pack(&x, True, 1, self.filter.padded_depth, NULL)
        cdef gpu.Conv a = self.arguments(x, Image(target.with_pitch(n), 1, 1, rows, n))
        a.residual = self.place(self.residual).with_pitch(n).view(n)
        if finish is not NULL:
            a.activation, a.residual_last = finish.activation, finish.residual_last
        return self.multiply(a, x.place.memory, target.memory)


cdef class Conv2d(Product):
    cdef int connect(self) except -1:
        Product.connect(self)
        self.given = <ConvParameters*>self.operator.parameters_address()
        self.residual = self.operator.optional_argument("ResidualData")
        self.gate = self.operator.optional_argument("InputGate")
        self.repack, self.pixels_at_once = self.context.kernel("repack"), 1
        filter = array_in(self.operator.input_vars("Filter")[0]) if self.operator._has_constant_weights else None
        self.filter_shape = filter.shape if filter is not None and filter.ndim == 4 else None
        self.is_depthwise = self.filter_shape is not None and self.filter_shape[:2] == (self.given.groups, 1)
        if not self.is_depthwise:
            self.ask_for_tiles()
        if self.is_depthwise or self.filter_shape is None:
            self.depthwise = self.context.kernel(self._depthwise_form())
        return 0

    def _depthwise_form(self):
        stride, is_dilated = self.given.columns.stride, self.given.rows.dilation * self.given.columns.dilation > 1
        if not self.is_depthwise or self.filter_shape[2:] not in ((3, 3), (5, 5)) or stride > 2 or is_dilated:
            return "depthwise"
        self.pixels_at_once = 4 // stride
        return f"depthwise_{self.filter_shape[2]}x{self.filter_shape[2]}_{stride}"

    cdef bint is_pointwise(self) except -1:
        """Whether it is a plain 1x1 convolution of channels-last images, but perhaps for its padding."""
        if self.filter_shape is None or self.filter_shape[2:] != (1, 1) or self.is_depthwise or self.gate is not NULL:
            return False
        cdef ConvParameters* given = self.given
        return given.groups == given.rows.stride == given.columns.stride == 1 and not self.layout_launches()

    cdef int link(self, list followers) except -1:
        if self.pixels_at_once == 1 or self.filter_shape[2] != 3 or self.filter_shape[0] % 4:
            return 0
        if self.residual is not NULL or self.context.tensor_cores or not isinstance(followers[0], Conv2d):
            return 0
        cdef Conv2d follower = followers[0]
        if follower.x is self.y and follower.is_pointwise():
            self.pointwise, self.separable = follower, self.context.kernel("separable")
        return 0

    cdef int load_weights(self) except -1:
        sent = self.context.weights.convolution(self.operator, self.given.groups)
        self.filter, self.is_depthwise = self.filter_from(sent), sent.is_depthwise
        return 0

    cdef int count_launches(self) except -1 nogil:
        return 1 + self.layout_launches() + (self.gate is not NULL)

    cdef int fuse(self) except -1 nogil:
        if self.pointwise is None or self.separable.handle is NULL or not is_passed_on(self.y):
            return 0
        if self.pointwise.y.shape.part(0, 3) != self.y.shape.part(0, 3):
            return 0
        cdef Kernel* tile = self.separable
        cdef Index tiles = ceil_div(self.y.shape.product(0, 3), tile.m) * ceil_div(self.pointwise.y.shape[3], tile.n)
        cdef Index steps = ceil_div(self.y.shape[3], tile.step)
        return steps <= MOST_SEPARABLE_STEPS and tiles <= MOST_SEPARABLE_TILES_TO_A_CORE * self.context.cores

    cdef gpu.Conv conv_arguments(self, Image x, Image y) noexcept nogil:
        cdef gpu.Conv a = self.arguments(x, y)
        a.rows, a.columns = window_of(self.given.rows), window_of(self.given.columns)
        a.activation, a.residual_last = self.given.finish.activation, self.given.finish.residual_last
        return a

    cdef int launch(self) except -1 nogil:
        cdef Image y, x = self.image_of(self.x, self.formats.input_channels_last)
        self.pack(&x, self.formats.input_channels_last, self.filter.groups, self.filter.padded_depth, self.gate)
        if self.covered:
            return self.launch_separable(x)
        self.begin_result(&y)
        cdef gpu.Conv a = self.conv_arguments(x, y)
        if self.is_depthwise:
            self.driver.queue.launch_flat(
                self.depthwise, quads_in(y) // y.width * ceil_div(y.width, self.pixels_at_once), a,
                x.place.memory, self.filter.memory, self.place(self.residual).memory, y.place.memory,
            )
        else:
            self.multiply(a, x.place.memory, y.place.memory)
        return self.end_result(y)

    cdef int launch_separable(self, Image x) except -1 nogil:
        cdef Image y = self.image_of(self.pointwise.y, True)
        cdef Kernel* tile = self.separable
        cdef gpu.Separable a = gpu.Separable(self.conv_arguments(x, y), self.pointwise.conv_arguments(y, y))
        return self.driver.queue.launch(
            tile, ceil_div(a.pointwise.m, tile.m) * ceil_div(a.pointwise.n, tile.n), 1, tile.group, a,
            x.place.memory, self.filter.memory, self.pointwise.filter.memory,
            self.place(self.pointwise.residual).memory, y.place.memory,
        )


cdef class Conv2dTranspose(Product):
    """A 1x1 convolution gives each pixel's product with every tap, and `spread` adds those up."""

    cdef Kernel* spread
    cdef Handle bias

    cdef int connect(self) except -1:
        self.spread = self.context.kernel("spread")
        self.ask_for_tiles()
        return Product.connect(self)

    cdef int load_weights(self) except -1:
        cdef ConvParameters* given = <ConvParameters*>self.operator.parameters_address()
        sent, bias = self.context.weights.transposed_convolution(self.operator, given.groups)
        self.filter, self.bias = self.filter_from(sent), self.keep(bias)
        return 0

    cdef int count_launches(self) except -1 nogil:
        return 2 + self.layout_launches()

    cdef int launch(self) except -1 nogil:
        cdef ConvParameters* given = <ConvParameters*>self.operator.parameters_address()
        cdef Image y, x = self.image_of(self.x, self.formats.input_channels_last), products = x
        self.pack(&x, self.formats.input_channels_last, given.groups, self.filter.padded_depth, NULL)
        self.temporary(x.images * x.height * x.width, given.groups * self.filter.n, &products.place)
        self.multiply(self.arguments(x, products), x.place.memory, products.place.memory)
        self.begin_result(&y)
        cdef Index channels = y.channels // given.groups
        cdef gpu.Spread a = gpu.Spread(
            products.place.view(self.filter.n), y.place.view(channels), extent_of(y), x.height, x.width, channels,
            window_of(given.rows), window_of(given.columns), given.finish.activation,
        )
        cdef Index items = self.y.size // channels * ceil_div(channels, 4)
        self.driver.queue.launch_flat(self.spread, items, a, products.place.memory, self.bias, y.place.memory)
        return self.end_result(y)


cdef class Fc(Product):
    cdef int connect(self) except -1:
        self.residual = self.operator.optional_argument("ResidualData")
        self.ask_for_tiles()
        return Product.connect(self)

    cdef int load_weights(self) except -1:
        self.filter = self.filter_from(self.context.weights.matrix(self.operator))
        return 0

    cdef int launch(self) except -1 nogil:
        cdef Finish* finish = <Finish*>self.operator.parameters_address()
        return self.multiply_rows(self.place(self.x), self.y.size // self.filter.n, self.place(self.y), finish)


LOWERINGS.update({conv.Conv2d: Conv2d, conv.Conv2dTranspose: Conv2dTranspose, matmul.Fc: Fc})
