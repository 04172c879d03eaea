// A compute shader (shift by the width or more) that is refused on SwiftShader Device (Subzero) (SwiftShader driver 5.0.0, wgpu).
// In every run it is refused: Shader validation error: Entry point main at Compute is invalid
//   ┌─ :6:14
//   │
// 6 │   out0[0u] = 0i >> v0;
//   │              ^^^^^^^^ naga::ir::Expression [4]
//   │
//   = Expression [4] is invalid
//   = Shift amount exceeds the bit width of Scalar(Scalar { kind: Sint, width: 4 })
@group(0) @binding(0) var<storage, read_write> out0: array<i32>;

@compute @workgroup_size(1, 1, 1)
fn main() {
  let v0 = 0xcc321fd2u;
  out0[0u] = 0i >> v0;
}

// Workgroups: 1 x 1 x 1. Buffers that are not given start as zero.
// Given:    out0 = {1431655765}
// Expected: out0 = {0}
