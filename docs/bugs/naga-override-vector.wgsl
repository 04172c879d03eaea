@id(0) override c0: u32 = 0u; // set to 1u
@group(0) @binding(0) var<storage, read_write> out0: array<u32>;

@compute @workgroup_size(1, 1, 1)
fn main() {
  let v0 = vec3<u32>(0u, 0u, c0);
  let v1 = u32(bool(v0.z));
  out0[0u] = v1;
}
