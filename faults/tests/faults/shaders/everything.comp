#version 450
// Every operation that GLSL can spell, on every type, in every context.
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_buffer_reference : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#ifdef MEMORY_MODEL
#pragma use_vulkan_memory_model
#define ORDER (gl_SemanticsAcquireRelease | gl_SemanticsMakeAvailable | gl_SemanticsMakeVisible)
#else
#define ORDER gl_SemanticsAcquireRelease
#endif
#define BOTH (gl_StorageSemanticsBuffer | gl_StorageSemanticsShared)

layout(local_size_x = 8) in;
layout(buffer_reference) buffer Far { uint u; int i; };
layout(binding = 0) coherent buffer Data { Far far; uint64_t wide; uint u; int i; float f; uint words[]; };
shared uint near_u;
shared int near_i;
shared uint tile[8];
uint sum;

#define LOAD(T) T a = T(words[0]), b = T(words[1]) + T(uvec2(words[2], words[3]).y), c = T(words[4]);
#define USE(x) sum = sum * 3u + uint(x);
#define INTEGERS(T) { LOAD(T) \
  USE(a + b) USE(a - b) USE(a * b) USE(a / b) USE(a % b) USE(-a) USE(min(a, b)) USE(max(a, b)) USE(clamp(a, b, c)) \
  USE(a & b) USE(a | b) USE(a ^ b) USE(~a) USE(a << b) USE(a >> i) USE(a == b) USE(a != c) }
#define ORDERED(T) { LOAD(T) USE(a < b) USE(a <= c) USE(b > c) USE(c >= a) USE(float(a)) USE(int64_t(a) >> 33) }
#define BITS(T) { LOAD(T) T high, low; USE(bitfieldInsert(a, b, i, 3)) USE(bitfieldExtract(a, 2, i)) \
  USE(bitfieldReverse(a)) USE(bitCount(a)) USE(findLSB(a)) USE(findMSB(a)) }
#define FLOATS(T, I) { LOAD(T) USE(a + b) USE(a - b) USE(a * b) USE(I(-a)) USE(fma(a, b, c)) USE(abs(a)) USE(sign(a)) \
  USE(floor(a)) USE(ceil(a)) USE(trunc(a)) USE(roundEven(a)) USE(fract(a)) USE(min(a, b)) USE(max(a, b)) \
  USE(clamp(a, b, c)) USE(step(a, b)) USE(ldexp(a, I(i))) USE(a == b) USE(a != c) }
#define ATOMICS(T, cell) { LOAD(T) USE(atomicAdd(cell, a)) USE(atomicMin(cell, a)) USE(atomicMax(cell, a)) \
  USE(atomicAnd(cell, a)) USE(atomicOr(cell, a)) USE(atomicXor(cell, a)) USE(atomicCompSwap(cell, a, b)) \
  USE(atomicExchange(cell, a, gl_ScopeWorkgroup, BOTH, ORDER)) \
  USE(atomicCompSwap(cell, a, b, gl_ScopeDevice, BOTH, ORDER, BOTH, gl_SemanticsAcquire)) \
  USE(atomicLoad(cell, gl_ScopeDevice, BOTH, gl_SemanticsAcquire)) \
  atomicStore(cell, c, gl_ScopeDevice, BOTH, gl_SemanticsRelease); }
#define SUBGROUPS(T) { LOAD(T) USE(subgroupAdd(a)) USE(subgroupMul(a)) USE(subgroupInclusiveMin(a)) \
  USE(subgroupExclusiveMax(a)) USE(subgroupAllEqual(a)) USE(subgroupBroadcast(a, 1)) USE(subgroupBroadcastFirst(a)) \
  USE(subgroupShuffle(a, u)) USE(subgroupShuffleXor(a, 1)) USE(subgroupShuffleUp(a, 1)) USE(subgroupShuffleDown(a, u)) }

void arithmetic() {
  INTEGERS(uint) INTEGERS(int) INTEGERS(uint8_t) INTEGERS(i8vec2) INTEGERS(int16_t) INTEGERS(uint64_t) INTEGERS(i64vec3)
  ORDERED(uint) ORDERED(int) ORDERED(int8_t) ORDERED(uint16_t) ORDERED(float) ORDERED(float16_t)
  BITS(uint) BITS(ivec2)
  FLOATS(float, int) FLOATS(f16vec2, ivec2)
  USE(abs(i)) USE(sign(i)) USE(packHalf2x16(vec2(f, u))) USE(unpackHalf2x16(u).y)
  uvec2 high, low;
  USE(uaddCarry(u, sum, high.x)) USE(usubBorrow(uvec2(u), uvec2(sum), low)) USE(high) USE(low)
  umulExtended(u, sum, high.x, low.x); USE(high) USE(low)
  ivec3 signed_high, signed_low;
  imulExtended(ivec3(i), ivec3(sum), signed_high, signed_low); USE(signed_high) USE(signed_low)
  bool p = u > 3u, q = i > 4;
  USE(p && q) USE(p || q) USE(p == q) USE(p != q) USE(!p)
  uvec4 v = uvec4(words[5], words[6], words[7], words[8]);
  v.y = sum;
  USE(any(equal(v.wzy, uvec3(u)))) USE(all(lessThan(v, uvec4(u)))) USE((v + v)[u & 3u])
  uint list[4] = uint[4](u, sum, 1u, 2u);
  list[sum & 3u] = 9u;
  USE(list[u & 3u])
}

void concurrency() {
  ATOMICS(uint, u) ATOMICS(int, near_i) ATOMICS(uint, far.u) ATOMICS(uint64_t, wide)
  USE(atomicAdd(f, 1.0)) USE(atomicExchange(f, 2.0))
  SUBGROUPS(uint) SUBGROUPS(ivec2) SUBGROUPS(float)
  uvec4 ballot = subgroupBallot(u > sum);
  USE(subgroupAnd(i)) USE(subgroupOr(u)) USE(subgroupXor(u)) USE(subgroupElect())
  USE(subgroupAll(sum > 1u)) USE(subgroupAny(sum > 2u)) USE(subgroupInverseBallot(ballot))
  USE(subgroupBallotBitExtract(ballot, u)) USE(subgroupBallotBitCount(ballot))
  USE(subgroupBallotFindLSB(ballot)) USE(subgroupBallotFindMSB(ballot))
  tile[gl_LocalInvocationIndex] = sum;
  barrier();
  subgroupBarrier();
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, BOTH, ORDER);
  memoryBarrier(gl_ScopeDevice, BOTH, ORDER);
  memoryBarrier(gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsRelease);
  USE(tile[u & 7u]) USE(far.i)
  far.i = int(sum);
}

void main() {
  sum = 0u;
  for (uint outer = 0u; outer < u; outer++) {
    for (int inner = 0; inner < 3; inner++) {
      switch (i) {
        case 1: if (sum != 7u) { arithmetic(); concurrency(); }
        case 2: case 3: sum++; break;
        default: continue;
      }
    }
  }
  words[gl_GlobalInvocationID.x] = sum;
}
