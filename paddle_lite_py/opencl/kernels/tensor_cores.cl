// Follows conv.cl. The PTX instructions that conv_mma.cl needs, from compute capability 8.0 on.

// Starts to copy 16 bytes to local memory, or to zero them.
INLINE void copy_async(uint to, global const half* from, bool real_data) {
  __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"((ulong)from), "r"(real_data ? 16 : 0) : "memory");
}

INLINE void commit_copies(void) { __asm__ volatile("cp.async.commit_group;" ::: "memory"); }

#define AWAIT_COPIES(pending) __asm__ volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")

// Four 8x8 matrices; each lane gives the address of one row.
INLINE uint4 load_matrices(uint from) {
  uint x, y, z, w;
  __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(from) : "memory");
  return (uint4)(x, y, z, w);
}

// c + a * b for a warp's 16x16 a and 16x8 b.
INLINE float4 multiply_add(uint4 a, uint2 b, float4 c) {
  float x = c.x, y = c.y, z = c.z, w = c.w;
  __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(x), "+f"(y), "+f"(z), "+f"(w) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return (float4)(x, y, z, w);
}

// The byte offset of one of the four 16-byte chunks of a tile's row, shuffled so that 8 rows use all the banks.
INLINE uint chunk_at(int row, int chunk) { return 64 * row + 16 * (chunk ^ ((row >> 1) & 3)); }

// The compiler cannot tell that a filter is only read, once its address has been given to assembly code.
INLINE float4 unchanging(global const float* p) {
  float x, y, z, w;
  __asm__("ld.global.nc.v4.f32 {%0, %1, %2, %3}, [%4];" : "=f"(x), "=f"(y), "=f"(z), "=f"(w) : "l"(p));
  return (float4)(x, y, z, w);
}
