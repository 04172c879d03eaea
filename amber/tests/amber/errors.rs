//! Scripts that cannot run say where and why.

use crate::support::*;

#[test]
fn mistakes_point_at_their_line_and_column() {
    let b = "BUFFER b DATA_TYPE vec2<uint32> DATA 1 2 END\n";
    for (script, words) in [
        ("BUFER b", "3:1: expected a command"),
        (
            "  RUN nothing 1 1 1",
            "3:7: expected the name of a pipeline declared above, found `nothing`",
        ),
        (
            "BUFFER b FORMAT R32_UINT",
            "3:1: there is already a buffer named `b`",
        ),
        ("BUFFER é DATA_TYPE uint DATA", "3:20: expected a data type"),
        (
            "BUFFER c DATA_TYPE int32 DATA\n1 2.5",
            "4:3: expected an integer, found `2.5`",
        ),
        (
            "BUFFER c DATA_TYPE float DATA 1,5 END",
            "3:31: expected a number, found `1,5`",
        ),
        (
            "BUFFER c DATA_TYPE int32 DATA 1",
            "3:1: this DATA has no END",
        ),
        (
            "BUFFER c DATA_TYPE vec2<float> DATA 1 END",
            "3:1: c has 1 values, but each element takes 2",
        ),
        (
            "BUFFER c DATA_TYPE int32 SIZE 1 FILE TEXT gone.txt",
            "gone.txt",
        ),
        (
            "EXPECT b IDX 0 EQ 1 2 3",
            "3:1: this needs 12 bytes of b, which has 8",
        ),
        ("EXPECT b IDX 4 EQ 2", "must be a multiple of 8"),
        (
            "EXPECT b IDX 0 TOLERANCE 1 LT 2",
            "3:28: TOLERANCE goes only with EQ",
        ),
        ("DEVICE_FEATURE shaderInt128", "3:16: expected a feature"),
        (
            "REPEAT 2\nREPEAT 2",
            "4:1: expected RUN, COPY, EXPECT or END",
        ),
        (
            "PIPELINE compute p\nEND",
            "3:1: this pipeline has no shader",
        ),
    ] {
        gives(Verdict::Error, &format!("{b}{script}"), words);
    }
}

#[test]
fn a_compilers_complaint_points_into_the_script() {
    for (shader, words) in [
        (
            "GLSL\n#version 450\nvoid main() { oops; }",
            "4:1: shader s: 'oops'",
        ),
        (
            "SPIRV-ASM\nOpCapability Shader\n  OpOops",
            "4:3: shader s: ",
        ),
        (
            "SPIRV-ASM\nOpCapability Shader",
            "2:1: shader s: invalid SPIR-V",
        ),
        (
            "SPIRV-HEX\n03 02\n23 zz",
            "4:1: shader s: expected a byte in hex",
        ),
        (
            "GLSL\n#version 450\n#include \"/dev/null\"\nvoid main() {}",
            "4:1: shader s: Amber has no #include",
        ),
        (
            "GLSL\n#version 450\n# /**/ incl\\\nude </dev/null>\nvoid main() {}",
            "no #include",
        ),
    ] {
        gives(
            Verdict::Error,
            &format!("SHADER compute s {shader}\nEND\nPIPELINE compute p\nATTACH s\nEND"),
            words,
        );
    }
}

#[test]
fn one_bad_shader_does_not_spoil_those_compiled_with_it() {
    let folder = tempfile::tempdir().unwrap();
    for (name, step) in [
        ("a.amber", "1"),
        ("b.amber", "oops"),
        ("c.AMBER", "2"),
        ("d.txt", "1"),
    ] {
        let shader = INCREMENT.replace("+= 1", &format!("+= {step}"));
        let rest = format!(
            "BUFFER b DATA_TYPE uint32 DATA 0 END\n{}RUN p 1 1 1\nEXPECT b IDX 0 EQ 1",
            pipeline("increment", "b")
        );
        std::fs::write(folder.path().join(name), format!("#!amber\n{shader}{rest}")).unwrap();
    }
    let scripts = load(&find(&[folder.path().into()]).unwrap());
    let verdicts: Vec<_> = scripts
        .into_iter()
        .map(|script| run_bundle(script).verdict())
        .collect();
    assert_eq!(verdicts, [Verdict::Pass, Verdict::Error, Verdict::Fail]);
}

#[test]
fn a_forgotten_binding_is_the_scripts_fault_and_no_crash() {
    let script = format!("{INCREMENT}PIPELINE compute p\nATTACH increment\nEND\nRUN p 1 1 1");
    gives(Verdict::Error, &script, "set 0 binding 0");
}

#[test]
fn optimisation_flags_cannot_name_files() {
    let script = format!(
        "{INCREMENT}PIPELINE compute p\nATTACH increment\nSHADER_OPTIMIZATION increment\n-Oconfig=flags\nEND\nEND"
    );
    gives(Verdict::Error, &script, "10:1: expected -O, -Os or a pass");
}

#[test]
fn graphics_images_and_missing_features_are_unsupported() {
    for (script, words) in [
        ("SHADER vertex v PASSTHROUGH", "2:8: shader type vertex"),
        ("SHADER compute k OPENCL-C", "2:18: OPENCL-C"),
        ("\nPIPELINE graphics g", "3:10: pipeline type graphics"),
        (
            "IMAGE i DATA_TYPE float DIM_1D WIDTH 1 FILL 0.0",
            "2:1: IMAGE",
        ),
        ("BUFFER b FORMAT R8G8B8A8_UNORM FILE PNG a.png", "PNG"),
        (
            "BUFFER b FORMAT R32_UINT\nPIPELINE compute p\nBIND BUFFER b AS storage_image",
            "4:18: binding type",
        ),
        (
            "DEVICE_EXTENSION VK_NO_such_thing",
            "2:1: needs VK_NO_such_thing",
        ),
    ] {
        gives(Verdict::Unsupported, script, words);
    }
    let vkscript = "# A test\n[compute shader]\n"
        .parse::<Script>()
        .unwrap_err();
    assert_eq!(
        (vkscript.verdict, vkscript.at.unwrap().line),
        (Verdict::Unsupported, 2)
    );
    assert_eq!("".parse::<Script>().unwrap_err().verdict, Verdict::Error);
}

#[test]
fn scripts_past_a_limit_are_refused() {
    let big = |name| format!("BUFFER {name} DATA_TYPE uint32 SIZE 200000000 FILL 0\n");
    let small = "BUFFER a DATA_TYPE uint32 SIZE 4096 FILL 0\nBUFFER b FORMAT R32_UINT\n";
    for (script, words) in [
        (
            "BUFFER b DATA_TYPE mat4x4<double> SIZE 99999999999 FILL 0".into(),
            "bytes of buffers: the limit is",
        ),
        (big("a") + &big("b"), "3:1: 1600000000 bytes of buffers"),
        (
            "REPEAT 4294967297\nEND".into(),
            "repeats: the limit is 1000000",
        ),
        (
            format!("{small}REPEAT 600000\nCOPY a TO b\nCOPY b TO a\nEND"),
            "6:1: 1200000 RUN and COPY",
        ),
        (
            format!("{small}REPEAT 600000\nCOPY a TO b\nEXPECT a EQ_BUFFER b\nEND"),
            "for EXPECT to read",
        ),
    ] {
        gives(Verdict::Error, &script, words);
    }
}
