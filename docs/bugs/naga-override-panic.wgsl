// A compute shader (specialisation constant, vector, zero that the compiler works out) that crashes on SwiftShader Device (Subzero) (SwiftShader driver 5.0.0, wgpu).
// In every run it crashes: panicked at naga-31.0.1/src/back/spv/block.rs:1109: internal error: entered unreachable code: Expression [7] is not cached!
@id(0) override c0: u32 = 0xd072afddu; // set to 0xf5f18b6fu
@group(0) @binding(0) var<storage, read_write> out0: array<u32>;

@compute @workgroup_size(1, 1, 1)
fn main(@builtin(local_invocation_index) local_invocation_index: u32) {
  let v0 = vec2<u32>(0u, c0).xyxy;
  out0[0u] = (local_invocation_index % 1u) + (v0.y + 0u);
}

// Workgroups: 1 x 1 x 1. Buffers that are not given start as zero.
// Expected: out0 = {0xf5f18b6f}
