@group(0) @binding(0) var<storage, read_write> out0: array<i32>;

@compute @workgroup_size(1, 1, 1)
fn main() {
  let v0 = 0xcc321fd2u;
  out0[0u] = 0i >> v0;
}
