@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@group(0) @binding(1) var<storage, read_write> total: atomic<i32>;
var<workgroup> count: atomic<u32>;
// Not an array: naga gives those a stride, which current validators refuse in workgroup memory.
var<workgroup> tile: vec2<i32>;

fn blend(at: ptr<function, vec2<i32>>, by: i32) {
    *at = (*at / by + *at % by) << vec2(3u);
    (*at).y = extractBits(by, 2u, words[1]) + firstLeadingBit(by) + i32(floor(f32(by) * 0.5));
}

@compute @workgroup_size(8)
fn main(@builtin(local_invocation_index) lane: u32) {
    var value = vec2(i32(words[lane]), 5);
    for (var round = 0u; round < words[0]; round++) {
        if lane == 0u { tile = value; }
        workgroupBarrier();
        value = select(tile, value.yx, value > vec2(9));
        storageBarrier();
        switch words[2] {
            case 1u: { blend(&value, atomicSub(&total, value.x)); }
            case 2u: { value.x += atomicMax(&total, value.y); }
            default: {
                if atomicCompareExchangeWeak(&count, 1u, lane).exchanged { atomicStore(&count, round); }
            }
        }
    }
    words[lane] = u32(value.x ^ value.y) + atomicExchange(&count, 3u);
}
