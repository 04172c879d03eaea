@group(0) @binding(0) var<storage, read_write> out0: array<u32>;

@compute @workgroup_size(1, 1, 1)
fn main() {
  var v0 = 0x7ffffffeu;
  out0[0u] = 1u << v0;
  v0 = 0u;
}
