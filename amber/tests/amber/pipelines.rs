//! Shaders, bindings and commands.

use std::num::NonZeroUsize;
use std::time::Duration;

use crate::support::*;

fn counter() -> String {
    format!(
        "{INCREMENT}BUFFER b DATA_TYPE uint32 SIZE 2 FILL 0\n{}",
        pipeline("increment", "b")
    )
}

#[test]
fn expectations_see_each_moment_of_the_run() {
    passes(&format!(
        "{}BUFFER start DATA_TYPE uint32 DATA 10 20 END\nEXPECT b IDX 0 EQ 0 0\nRUN p 2 1 1\nEXPECT b IDX 4 EQ 1\n\
         REPEAT 3\nRUN p 1 1 1\nEND\nEXPECT b IDX 0 EQ 4 1\n\
         REPEAT 3\nCOPY start TO b\nEXPECT b EQ_BUFFER start\nRUN p 2 1 1\nEXPECT b IDX 0 EQ 11 21\nEND",
        counter()
    ));
}

#[test]
fn a_failure_names_its_round_and_shows_expected_beside_observed() {
    let script = format!(
        "{}REPEAT 5\nEXPECT b IDX 0 LT 2 2\nRUN p 2 1 1\nEND",
        counter()
    );
    gives(
        Verdict::Fail,
        &script,
        "13:1: b in round 3 of 5: at byte 0 expected < 2, observed 2 (2 of 2",
    );
}

#[test]
fn every_kind_of_binding_reaches_the_shader() {
    passes(
        "SHADER compute s GLSL TARGET_ENV spv1.3
        #version 450
        layout(constant_id = 3) const int whole = 0;
        layout(constant_id = 4) const float real = 0;
        layout(push_constant) uniform Push { int pushed; };
        layout(set = 1, binding = 2) uniform Fixed { int value; } fixed_[2];
        layout(set = 1, binding = 0) buffer Window { int window[]; };
        layout(set = 0, binding = 0) buffer Out { int seen[]; };
        void main() {
            seen[0] = whole; seen[1] = int(real * 2); seen[2] = pushed; seen[3] = fixed_[0].value;
            seen[4] = fixed_[1].value; seen[5] = window[0]; seen[6] = window.length();
        }
        END
        BUFFER series DATA_TYPE int32 SIZE 256 SERIES_FROM 0 INC_BY 1
        BUFFER push DATA_TYPE int32 DATA 77 END
        BUFFER out DATA_TYPE int32 SIZE 7 FILL -1
        BUFFER other DATA_TYPE int32 SIZE 7 FILL -1
        PIPELINE compute p
          ATTACH s SPECIALIZE 3 AS int32 -0x10 SPECIALIZE 4 AS float 2.5
          BIND BUFFER push AS push_constant
          BIND BUFFER_ARRAY series series AS uniform_dynamic DESCRIPTOR_SET 1 BINDING 2 OFFSET 256 768
          BIND BUFFER series AS storage_dynamic DESCRIPTOR_SET 1 BINDING 0 OFFSET 256 \\
            DESCRIPTOR_OFFSET 256 DESCRIPTOR_RANGE 12
          BIND BUFFER out AS storage DESCRIPTOR_SET 0 BINDING 0 DESCRIPTOR_RANGE -1
        END
        DERIVE_PIPELINE q FROM p
          ATTACH s SPECIALIZE 3 AS uint32 5
          SHADER_OPTIMIZATION s
            -O --strip-debug
          END
          BIND BUFFER other AS storage DESCRIPTOR_SET 0 BINDING 0
        END
        RUN p 1 1 1
        RUN q 1 1 1
        EXPECT out IDX 0 EQ -16 5 77 64 192 128 3
        EXPECT other IDX 0 EQ 5 5 77 64 192 128 3",
    );
}

#[test]
fn a_shader_may_be_binary_or_come_from_a_virtual_file() {
    let rest = format!(
        "BUFFER b DATA_TYPE uint32 DATA 1 END\n{}RUN p 1 1 1\nEXPECT b IDX 0 EQ 2",
        pipeline("s", "b")
    );
    let source =
        "layout(binding = 0) buffer B { uint BLEND; }; // THE END\nvoid main() { BLEND++; }";
    passes(&format!(
        "VIRTUAL_FILE a/b.comp\n#version 450\n{source} END\nSHADER compute s GLSL VIRTUAL_FILE \"./a/b.comp\"\n{rest}"
    ));
    let script =
        format!("#!amber\nSHADER compute s SPIRV-BIN TARGET_ENV vulkan1.1 FILE s.spv\n{rest}");
    assert_eq!(
        run_bundle(load_with(script, &[("s.spv", &bytes(&glsl(source)))])).problem,
        None
    );
}

#[test]
fn features_that_no_script_can_ask_for_are_enabled_or_found_missing() {
    let script = format!(
        "#!amber\nSHADER compute s GLSL
        #version 450
        #extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
        #extension GL_EXT_shader_atomic_int64 : require
        layout(binding = 0) buffer B {{ uint64_t sum; }};
        void main() {{ atomicAdd(sum, 0x100000000ul); }}
        END
        BUFFER b DATA_TYPE uint64 DATA 1 END\n{}RUN p 3 1 1\nEXPECT b IDX 0 EQ 0x300000001",
        pipeline("s", "b")
    );
    let reports = run_all(
        &[load_with(script, &[])],
        &launcher(),
        &DEVICES,
        NonZeroUsize::MIN,
        PATIENCE,
    );
    for (device, report) in DEVICES.iter().zip(&reports[0]) {
        let verdict = if device.has("shaderBufferInt64Atomics") {
            Verdict::Pass
        } else {
            Verdict::Unsupported
        };
        assert_eq!(report.verdict(), verdict, "{device}: {report:?}");
    }
}

#[test]
fn a_required_subgroup_size_is_the_one_the_shader_sees() {
    let script = format!(
        "DEVICE_FEATURE SubgroupSizeControl.subgroupSizeControl
        SHADER compute s GLSL TARGET_ENV spv1.3
        #version 450
        #extension GL_KHR_shader_subgroup_basic : require
        layout(binding = 0) buffer B {{ uint size; }};
        void main() {{ size = gl_SubgroupSize; }}
        END
        BUFFER b DATA_TYPE uint32 DATA 0 END\n{}\
        DERIVE_PIPELINE q FROM p\nSUBGROUP s\nVARYING_SIZE off\nREQUIRED_SIZE MAX\nEND\nEND\nRUN q 1 1 1\n",
        pipeline("s", "b")
    );
    match DEVICES[0].subgroup_sizes.last() {
        Some(size) => passes(&format!("{script}EXPECT b IDX 0 EQ {size}")),
        None => gives(Verdict::Unsupported, &script, "ubgroup"),
    }
}

#[test]
fn fully_populated_subgroups_have_every_invocation_active() {
    let script = format!(
        "SHADER compute s GLSL TARGET_ENV spv1.3
        #version 450
        #extension GL_KHR_shader_subgroup_arithmetic : require
        layout(local_size_x = 128) in;
        layout(binding = 0) buffer B {{ uint idle; }};
        void main() {{ atomicAdd(idle, gl_SubgroupSize - subgroupAdd(1u)); }}
        END
        BUFFER b DATA_TYPE uint32 DATA 0 END\n{}\
        DERIVE_PIPELINE q FROM p\nSUBGROUP s\nFULLY_POPULATED on\nVARYING_SIZE on\nEND\nEND
        RUN q 1 1 1\nEXPECT b IDX 0 EQ 0",
        pipeline("s", "b")
    );
    if DEVICES[0].has("computeFullSubgroups") {
        passes(&script);
    } else {
        gives(Verdict::Unsupported, &script, "ubgroup");
    }
}

#[test]
fn a_device_is_not_blamed_for_a_mode_that_it_never_offered() {
    let script = format!(
        "SHADER compute s GLSL TARGET_ENV spv1.3
        #version 450
        #extension GL_EXT_subgroup_uniform_control_flow : require
        layout(binding = 0) buffer B {{ uint value; }};
        void main() [[subgroup_uniform_control_flow]] {{ value = 1; }}
        END
        BUFFER b DATA_TYPE uint32 DATA 0 END\n{}RUN p 1 1 1\nEXPECT b IDX 0 EQ 2",
        pipeline("s", "b")
    );
    if DEVICES[0].has("shaderSubgroupUniformControlFlow") {
        gives(Verdict::Fail, &script, "expected 2, observed 1");
    } else {
        gives(
            Verdict::Unsupported,
            &script,
            "needs shaderSubgroupUniformControlFlow",
        );
    }
}

#[test]
fn each_timed_line_gets_its_own_statistics() {
    let report = run(&format!(
        "{}REPEAT 9\nRUN TIMED_EXECUTION p 1 1 1\nRUN p 1 1 1\nRUN TIMED_EXECUTION p 2 1 1\nEND",
        counter()
    ));
    let lines: Vec<_> = report
        .timings
        .iter()
        .map(|timing| (timing.line, timing.runs))
        .collect();
    assert_eq!(lines, [(13, 9), (15, 9)]);
    for Timing {
        min_ns,
        median_ns,
        max_ns,
        spread_ns,
        ..
    } in report.timings
    {
        assert!(min_ns <= median_ns && median_ns <= max_ns && spread_ns <= max_ns - min_ns);
    }
}

#[test]
fn a_hang_costs_one_script() {
    let device = DEVICES
        .iter()
        .find(|device| device.software)
        .expect("a software driver");
    let mut runner = Runner::new(launcher(), device.clone());
    let script = |run| load_with(format!("#!amber\n{}{run}", counter()), &[]).unwrap();
    let endless = script("REPEAT 2\nRUN p 1 65535 65535\nEND");
    assert_eq!(
        runner.run(&endless, Duration::from_millis(200)).verdict(),
        Verdict::Hang
    );
    assert_eq!(
        runner
            .run(&script("RUN p 1 1 1\nEXPECT b IDX 0 EQ 1"), PATIENCE)
            .problem,
        None
    );
}
