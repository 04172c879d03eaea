@group(0) @binding(0) var<storage, read_write> out0: array<u32>;

@compute @workgroup_size(1, 1, 1)
fn main() {
  for (var v0 = 2u; bool(v0); v0 >>= 1u) {
    var v1: u32;
    v1++;
    out0[0u] = v1;
  }
}
