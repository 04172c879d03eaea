// A compute shader (shift by the width or more) that gives a wrong result on SwiftShader Device (Subzero) (SwiftShader driver 5.0.0, wgpu).
// out0[0] must be 0x80000000. It was 0, and results were wrong in every run.
@group(0) @binding(0) var<storage, read_write> out0: array<u32>;

@compute @workgroup_size(1, 1, 1)
fn main() {
  var v0: u32 = 0x1fffffu;
  out0[0u] = 1u << v0;
}

// Workgroups: 1 x 1 x 1. Buffers that are not given start as zero.
// Expected: out0 = {0x80000000}
