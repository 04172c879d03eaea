// A compute shader (variable with no initialiser with loop) that gives a wrong result on SwiftShader Device (Subzero) (Chromium 156.0.8078.159, browser).
// out0[0] must be 1. It was 2, and results were wrong in every run.
@group(0) @binding(0) var<storage, read_write> out0: array<u32>;

@compute @workgroup_size(1, 1, 1)
fn main() {
  for (var v0 = 0u; v0 != 2u; v0++) {
    var v1: u32;
    v1++;
    out0[0u] = v1;
  }
}

// Workgroups: 1 x 1 x 1. Buffers that are not given start as zero.
// Expected: out0 = {1}
