//! Types, initialisers and expectations.

use crate::support::*;

/// Checks a buffer's bytes, seen as `uint32`.
#[track_caller]
fn lies_as(declarations: &str, words: &str) {
    let count = words.split_whitespace().count();
    passes(&format!(
        "{declarations}\nBUFFER words DATA_TYPE uint32 SIZE {count} FILL 9\nBUFFER right DATA_TYPE uint32 DATA {words} END\n\
         COPY b TO words\nEXPECT words EQ_BUFFER right"
    ));
}

#[test]
fn vectors_matrices_and_arrays_are_padded_by_their_rules() {
    lies_as(
        "BUFFER b DATA_TYPE vec3<int32> DATA 1 2 3 4 5 -1 END",
        "1 2 3 0 4 5 0xffffffff 0",
    );
    lies_as(
        "BUFFER b DATA_TYPE mat2x2<uint32> DATA 1 2 3 4 END",
        "1 2 3 4",
    );
    lies_as(
        "BUFFER b DATA_TYPE mat2x2<uint32> STD140 DATA 1 2 3 4 END",
        "1 2 0 0 3 4 0 0",
    );
    lies_as(
        "BUFFER b DATA_TYPE mat2x3<uint32> STD430 SIZE 1 FILL 7",
        "7 7 7 0 7 7 7 0",
    );
    lies_as(
        "BUFFER b DATA_TYPE uint32[] STD140 SIZE 2 SERIES_FROM 5 INC_BY -2",
        "5 0 0 0 3 0 0 0",
    );
    lies_as("BUFFER b DATA_TYPE uint32 STD140 DATA 1 2 END", "1 2");
    lies_as(
        "BUFFER b DATA_TYPE R8G8B8A8_UNORM WIDTH 2 HEIGHT 1 FILL 1",
        "0x01010101 0x01010101",
    );
}

#[test]
fn structures_pack_scalars_and_obey_offsets_and_strides() {
    let with = |members| format!("STRUCT s{members}\nEND\nBUFFER b DATA_TYPE s DATA 1 2 3 4 END");
    lies_as(&with("\nvec3<uint32> v\nuint32 a"), "1 2 3 4");
    lies_as(&with("\nuint32 a\nuint32 b\nvec2<uint32> v"), "1 2 3 4");
    lies_as(&with("\nuint32 a\nvec3<uint32> v"), "1 0 0 0 2 3 4 0");
    lies_as(
        &with(" STRIDE 16\nuint32 a\nuint32 b OFFSET 8"),
        "1 0 2 0 3 0 4 0",
    );
    lies_as(&with("\nmat2x2<uint32> m MATRIX_STRIDE 12"), "1 2 0 3 4 0");
}

#[test]
fn each_scalar_type_has_its_own_bits() {
    lies_as(
        "BUFFER b DATA_TYPE int8 DATA 1 -1 0x80 127 END",
        "0x7f80ff01",
    );
    lies_as("BUFFER b DATA_TYPE uint16 DATA 1 65535 END", "0xffff0001");
    lies_as(
        "BUFFER b DATA_TYPE uint64 DATA 18446744073709551614 END",
        "0xfffffffe 0xffffffff",
    );
    lies_as(
        "BUFFER b DATA_TYPE float SIZE 2 SERIES_FROM 1 INC_BY .5",
        "0x3f800000 0x3fc00000",
    );
    lies_as("BUFFER b DATA_TYPE double SIZE 1 FILL -2", "0 0xc0000000");
    // 0.3 is nearest to 0x34cd, but Amber rounds toward zero.
    lies_as(
        "BUFFER b DATA_TYPE float16 DATA 0.3 65535.0 65536.0 -1.0 END",
        "0x7bff34cc 0xbc007c00",
    );
}

#[test]
fn every_comparator_can_hold_and_can_fail() {
    let buffers = "BUFFER i DATA_TYPE int64 DATA -5 9007199254740993 END\n\
                   BUFFER f DATA_TYPE vec2<float> DATA 100.0 0.1 NaN 1.0e999 END\n";
    for (holds, fails) in [
        (
            "i IDX 0 EQ -5 9007199254740993",
            "i IDX 8 EQ 9007199254740992",
        ),
        ("i IDX 0 NE 5", "i IDX 0 NE -5"),
        ("i IDX 0 LT 0", "i IDX 0 LT -5"),
        ("i IDX 0 LE -5", "i IDX 0 LE -6"),
        ("i IDX 0 GT -6", "i IDX 0 GT -5"),
        ("i IDX 0 GE -5", "i IDX 0 GE 0"),
        ("i IDX 0 TOLERANCE 2 EQ -7", "i IDX 0 TOLERANCE 2 EQ -8"),
        ("f IDX 0 EQ 100 0.1 nan 1.0e999", "f IDX 0 EQ 100.0001"),
        ("f IDX 0 NE 1.0e999", "f IDX 0 EQ 1.0e999"),
        ("f IDX 8 NE 0", "f IDX 8 LT 0"),
        (
            "f IDX 0 TOLERANCE 2% EQ 102 0.101",
            "f IDX 0 TOLERANCE 2 % EQ 102 0.11",
        ),
        (
            "f IDX 0 TOLERANCE 3 0.5 EQ 103 0.5",
            "f IDX 0 TOLERANCE 3 0.1 EQ 103 0.5",
        ),
    ] {
        passes(&format!("{buffers}EXPECT {holds}"));
        gives(Verdict::Fail, &format!("{buffers}EXPECT {fails}"), "4:1: ");
    }
}

#[test]
fn buffers_compare_exactly_or_within_an_error() {
    let buffers = "BUFFER a DATA_TYPE vec4<uint8> DATA 1 2 3 4 END\nBUFFER b DATA_TYPE vec4<uint8> DATA 1 2 3 68 END\n";
    gives(
        Verdict::Fail,
        &format!("{buffers}EXPECT a EQ_BUFFER b"),
        "a: at byte 3 expected 68, observed 4",
    );
    passes(&format!("{buffers}EXPECT a RMSE_BUFFER b TOLERANCE 32"));
    gives(
        Verdict::Fail,
        &format!("{buffers}EXPECT a RMSE_BUFFER b TOLERANCE 31.9"),
        "error 32 ",
    );
    passes(&format!(
        "{buffers}EXPECT a EQ_HISTOGRAM_EMD_BUFFER b TOLERANCE 0.25"
    ));
    gives(
        Verdict::Fail,
        &format!("{buffers}EXPECT a EQ_HISTOGRAM_EMD_BUFFER b TOLERANCE 0.24"),
        "0.25 ",
    );
}

#[test]
fn a_copy_gives_an_empty_buffer_its_size() {
    passes(
        "BUFFER a DATA_TYPE uint32 DATA 4 5 END\nBUFFER b FORMAT R32_UINT\nCOPY a TO b\nEXPECT b IDX 4 EQ 5",
    );
}

#[test]
fn a_bundle_carries_its_files_and_shaders_to_a_machine_that_has_neither() {
    let script = format!(
        "#!amber\nSHADER compute s GLSL FILE \"my shader.comp\"\n\
         BUFFER text DATA_TYPE uint32 SIZE 2 FILE TEXT in.txt\n\
         BUFFER raw DATA_TYPE uint32 SIZE 2 FILE BINARY .\\out.bin\n{}RUN p 2 1 1\nEXPECT text EQ_BUFFER raw",
        pipeline("s", "text")
    );
    let shader = INCREMENT
        .split_once('\n')
        .unwrap()
        .1
        .replace("END", "")
        .replace('\n', "\r\n");
    let shader = format!("\u{feff}{shader}");
    let files = [
        ("my shader.comp", shader.as_bytes()),
        ("in.txt", b"1 # one\r\n0x10"),
        ("out.bin", &bytes(&[2, 17])),
    ];
    let sent = postcard::to_stdvec(&load_with(script, &files).unwrap()).unwrap();
    let report = run_bundle(Ok(postcard::from_bytes(&sent).unwrap()));
    assert_eq!(report.problem, None);
    assert_eq!(
        postcard::from_bytes(&postcard::to_stdvec(&report).unwrap()),
        Ok(report)
    );
}

#[test]
fn a_bundle_that_names_a_file_it_does_not_carry_cannot_read_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "7").unwrap();
    let text = format!(
        "#!amber\nBUFFER b DATA_TYPE uint32 SIZE 1 FILE TEXT {}\nEXPECT b IDX 0 EQ 7",
        file.path().display()
    );
    let problem = run_bundle(Ok(bundle_of(&text))).problem.unwrap();
    assert!(
        problem.message.ends_with("did not come with the script"),
        "{problem}"
    );
}

#[test]
fn files_as_people_save_them_give_the_same_verdict() {
    let clean = format!(
        "#!amber\n# café\n{INCREMENT}BUFFER b DATA_TYPE uint32 DATA\n1 2\nEND\n{}RUN p 2 1 1\nEXPECT b IDX 0 \\\n EQ 2 4\n",
        pipeline("increment", "b")
    );
    let expected = run_bundle(load_with(&clean, &[])).problem.unwrap();
    assert_eq!(
        expected.to_string(),
        "16:1: b: at byte 4 expected 4, observed 3"
    );
    let utf16 = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let latin1 = clean.chars().map(|c| c as u8).collect();
    let texts = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \t\n"),
        clean.replace(' ', "\t"),
        format!("\u{feff}{}", clean.trim_end()),
    ];
    for saved in texts
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16, latin1])
    {
        assert_eq!(
            run_bundle(load_with(saved, &[])).problem.as_ref(),
            Some(&expected)
        );
    }
}
