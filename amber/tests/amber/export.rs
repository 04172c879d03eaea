//! Jobs written as scripts.

use gpu::{
    Binding, BindingKind, Command, Constant, Dispatch, Job, Pipeline, Range, Shader, Worker,
};

use crate::support::*;

const ADD: &str = "layout(constant_id = 0) const float scale = 1;
    layout(constant_id = 1) const bool enabled = false;
    layout(push_constant) uniform Push { uint pushed; };
    layout(binding = 0) buffer Sums { uint sums[]; };
    layout(binding = 1) uniform Step { uint step; };
    void main() { if (enabled) sums[gl_WorkGroupID.x] += uint(scale * step) + pushed; }";

fn whole(buffer: usize, words: u64) -> Range {
    Range {
        buffer,
        offset: 0,
        size: 4 * words,
    }
}

/// Adds 25 to the sums three times, and 26 once.
fn reproducer(module: Vec<u32>) -> Reproducer {
    let bind = |binding, kind, range| Binding {
        set: 0,
        binding,
        kind,
        ranges: vec![range],
    };
    let add = |pushed| {
        Command::Dispatch(vec![Dispatch {
            pipeline: 0,
            bindings: vec![
                bind(0, BindingKind::Storage, whole(0, 3)),
                bind(1, BindingKind::Uniform, whole(1, 4)),
            ],
            push_constants: bytes(&[pushed]),
            workgroups: [3, 1, 1],
            timed: false,
        }])
    };
    let job = Job {
        pipelines: vec![Pipeline {
            shader: Shader::Spirv(module),
            entry_point: "main".into(),
            constants: vec![(0, Constant::F32(2.5)), (1, Constant::Bool(true))],
            subgroup_size: None,
            subgroup_flags: Default::default(),
        }],
        buffers: [&[1, u32::MAX, 7][..], &[10; 4], &[0; 3]]
            .map(|words| bytes(words).into())
            .into(),
        commands: vec![
            Command::Repeat {
                count: 3,
                commands: vec![add(0)],
            },
            Command::Copy {
                from: whole(0, 3),
                to: whole(2, 3),
            },
            add(1),
            Command::Read(whole(2, 3)),
            Command::Read(Range {
                buffer: 0,
                offset: 4,
                size: 8,
            }),
        ],
    };
    Reproducer {
        job,
        buffer_names: ["END", "end", "2 go"].map(String::from).into(),
        expected: vec![bytes(&[76, 74, 82]), bytes(&[100, 108])],
        ..Reproducer::default()
    }
}

fn export(reproducer: &Reproducer) -> Export {
    reproducer.export(Encoding::Assembly).unwrap()
}

#[test]
fn an_export_checks_itself_in_every_round_and_encoding() {
    let mut worker = Worker::new(launcher(), DEVICES[0].clone());
    let mut reproducer = reproducer(glsl(ADD));
    for (repeat, encoding) in [
        (1, Encoding::Assembly),
        (50, Encoding::Assembly),
        (2, Encoding::Hex),
    ] {
        reproducer.repeat = repeat;
        let export = reproducer.export(encoding).unwrap();
        assert_eq!(
            export.run(&mut worker, PATIENCE).problem,
            None,
            "{}",
            export.text()
        );
        // What was checked with no tool is what a user gets from the text.
        assert_eq!(load_with(export.text(), &[]).as_ref(), Ok(&export.bundle));
    }
    reproducer.expected[1] = bytes(&[100, 109]);
    let problem = export(&reproducer)
        .run(&mut worker, PATIENCE)
        .problem
        .unwrap();
    assert_eq!(problem.verdict, Verdict::Fail);
    assert!(
        problem
            .message
            .ends_with("at byte 8 expected 109, observed 108"),
        "{problem}"
    );
}

#[test]
fn hex_has_no_blank_before_its_end_on_which_upstream_would_loop() {
    let export = reproducer(glsl(ADD)).export(Encoding::Hex).unwrap();
    assert!(
        export.text().contains("38 00 01 00END\n"),
        "{}",
        export.text()
    );
}

#[test]
fn outside_text_stays_comment() {
    let hostile = "one\nEND\r\nRUN x\rEXPECT \x1b[2J \u{202e} \\";
    let plain = reproducer(glsl(ADD));
    let commented = Reproducer {
        comments: vec![hostile.into(), "word ".repeat(99)],
        source: hostile.into(),
        ..plain.clone()
    };
    let text = export(&commented).text().to_owned();
    assert!(
        text.chars()
            .all(|c| c == '\n' || (c.is_ascii() && !c.is_control())),
        "{text}"
    );
    assert!(text.lines().all(|line| line.len() <= 100), "{text}");
    let code = |text: &str| {
        text.lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .collect::<String>()
    };
    assert_eq!(code(&text), code(export(&plain).text()));
}

#[track_caller]
fn assembles_to_itself(module: Vec<u32>) -> Export {
    let export = export(&reproducer(module.clone()));
    let after_header = export
        .text()
        .split_once("SPIRV-ASM TARGET_ENV vulkan1.1\n")
        .expect("assembly")
        .1;
    // Upstream Amber ends a shader at the first END anywhere.
    let assembly = after_header.split_once("END").unwrap().0;
    let words = tool(
        "spirv-as",
        &["--preserve-numeric-ids", "--target-env", "vulkan1.1"],
        assembly,
    );
    assert_eq!((words[1], &words[5..]), (module[1], &module[5..]));
    assert_eq!(load_with(export.text(), &[]).as_ref(), Ok(&export.bundle));
    export
}

#[test]
fn awkward_constants_and_names_assemble_to_the_same_words() {
    let export = assembles_to_itself(tool(
        "spirv-as",
        &["--preserve-numeric-ids", "--target-env", "vulkan1.1"],
        r#"OpCapability Shader
        OpCapability Float16
        OpCapability Float64
        OpCapability Int8
        OpCapability Int64
        OpExtension "SPV_KHR_maximal_reconvergence"
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %90 "main"
        OpExecutionMode %90 LocalSize 1 1 1
        OpExecutionMode %90 !6023
        OpName %90 "BLEND \"é\" \\ END"
        %void = OpTypeVoid
        %fn = OpTypeFunction %void
        %f16 = OpTypeFloat 16
        %f32 = OpTypeFloat 32
        %f64 = OpTypeFloat 64
        %i8 = OpTypeInt 8 1
        %i32 = OpTypeInt 32 1
        %i64 = OpTypeInt 64 1
        %u64 = OpTypeInt 64 0
        %a = OpConstant %f16 1.5
        %b = OpConstant %f16 !0x7e01
        %c = OpConstant %f32 !0xffc00123
        %d = OpConstant %f32 !0x7f800000
        %e = OpConstant %f32 !0x80000000
        %f = OpConstant %f32 !1
        %g = OpSpecConstant %f32 3.4028235e38
        %h = OpConstant %f64 0.1
        %i = OpConstant %f64 !5 !0xfff00000
        %j = OpConstant %i8 -128
        %k = OpSpecConstant %i32 -1
        %l = OpConstant %i64 -9223372036854775808
        %m = OpConstant %u64 18446744073709551615
        %n = OpSpecConstantOp %i32 IAdd %k %k
        %90 = OpFunction %void DontInline|Const %fn
        %entry = OpLabel
        OpSelectionMerge %done None
        OpSwitch %n %done -7 %case
        %case = OpLabel
        OpBranch %done
        %done = OpLabel
        OpReturn
        OpFunctionEnd"#,
    ));
    assert_eq!(export.upstream_lacks, ["shaderMaximalReconvergence"]);
}

#[test]
fn nagas_modules_assemble_to_the_same_words() {
    let module = naga::front::wgsl::parse_str(
        "@group(0) @binding(0) var<storage, read_write> data: array<i32>;
        var<workgroup> count: atomic<u32>;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) id: u32) {
            for (var i = 0; i < data[0]; i++) { atomicAdd(&count, id / u32(i)); }
            workgroupBarrier();
            switch data[1] { case -3: { data[id] = i32(max(f32(atomicLoad(&count)), 0.1)); } default: {} }
        }",
    )
    .unwrap();
    let info = naga::valid::Validator::new(Default::default(), Default::default())
        .validate(&module)
        .unwrap();
    let options = naga::back::spv::Options {
        lang_version: (1, 3),
        ..Default::default()
    };
    assembles_to_itself(naga::back::spv::write_vec(&module, &info, &options, None).unwrap());
}

#[test]
fn features_are_asked_for_in_an_order_that_upstream_survives() {
    let asked = |features: &[&str]| {
        let features = features.iter().map(|name| name.to_string()).collect();
        let export = export(&Reproducer {
            features,
            ..reproducer(glsl(ADD))
        });
        let lines = export
            .text()
            .lines()
            .filter(|line| line.starts_with("DEVICE_"));
        lines
            .map(|line| line.rsplit(['.', ' ']).next().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        asked(&["subgroupShuffleRelative", "shaderInt64"]),
        "shaderInt64 shuffleRelative"
    );
    assert_eq!(
        asked(&["vulkanMemoryModelDeviceScope", "vulkanMemoryModel"]),
        "vulkanMemoryModel vulkanMemoryModelDeviceScope shaderZeroInitializeWorkgroupMemory"
    );
    assert_eq!(
        asked(&["shaderInt8", "vulkanMemoryModel", "shaderFloat16"]),
        "shaderFloat16 shaderInt8 vulkanMemoryModel"
    );
}

#[test]
fn a_feature_that_upstream_cannot_enable_is_named() {
    let export = assembles_to_itself(glsl(
        "#extension GL_EXT_shader_atomic_float : require
        shared float sum;
        void main() { atomicAdd(sum, 1.0); }",
    ));
    assert_eq!(export.upstream_lacks, ["shaderSharedFloat32AtomicAdd"]);
    assert!(export.text().contains("shaderSharedFloat32AtomicAdd"));
    assert!(
        export
            .text()
            .contains("DEVICE_EXTENSION VK_EXT_shader_atomic_float\n")
    );
}

#[test]
fn a_device_address_survives_the_reset_between_rounds() {
    let mut reproducer = reproducer(glsl(
        "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Cell { uint value; };
        layout(binding = 0) buffer Table { Cell cell; };
        void main() { atomicAdd(cell.value, 1); }",
    ));
    reproducer.job.buffers[0].addresses = vec![(
        0,
        Range {
            buffer: 2,
            offset: 4,
            size: 4,
        },
    )];
    reproducer.job.commands.drain(1..3);
    reproducer.job.commands.pop();
    (reproducer.expected, reproducer.repeat) = (vec![bytes(&[0, 9, 0])], 4);
    let export = export(&reproducer);
    assert!(export.needs_shaderfarm);
    let verdict = if DEVICES[0].has("bufferDeviceAddress") {
        Verdict::Pass
    } else {
        Verdict::Unsupported
    };
    assert_eq!(run_bundle(load_with(export.text(), &[])).verdict(), verdict);
}

#[test]
fn a_job_that_no_script_can_express_is_refused() {
    let mut wgsl = reproducer(glsl(ADD));
    let mut short = wgsl.clone();
    let mut endless = wgsl.clone();
    wgsl.job.pipelines[0].shader = Shader::Wgsl(String::new());
    short.expected.pop();
    endless.repeat = u32::MAX;
    for (reproducer, words) in [
        (wgsl, "WGSL"),
        (short, "no expected result"),
        (endless, "the limit is"),
    ] {
        let error = reproducer
            .export(Encoding::Assembly)
            .unwrap_err()
            .to_string();
        assert!(error.contains(words), "{error}");
    }
}
