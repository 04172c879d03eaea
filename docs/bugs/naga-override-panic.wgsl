@id(0) override c0: u32 = 0xfffffffdu; // set to 0x84d33cb5u

fn f0() -> u32 {
  return c0;
}

fn f1(v2: vec2<u32>) {
  let v3 = f0();
}

@compute @workgroup_size(1, 1, 1)
fn main() {
  var v0: u32;
  let v1 = vec4<u32>(1u);
  f1(vec2<u32>(0u, v0 + (v1.x + 0u)));
}
