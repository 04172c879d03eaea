//! Seeded tests on random and damaged scripts. `AMBER_SEEDS` sets how many, to fuzz for longer.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::support::*;

/// Uses every statement. It only needs to parse.
const SAMPLE: &str = r#"#!amber
DEVICE_FEATURE Float16Int8Features.shaderInt8
DEVICE_PROPERTY FloatControlsProperties.shaderDenormPreserveFloat32
INSTANCE_EXTENSION VK_KHR_get_physical_device_properties2
SET ENGINE_DATA fence_timeout_ms 100
VIRTUAL_FILE "a b"
text
END
SHADER compute v SPIRV-ASM TARGET_ENV spv1.3 VIRTUAL_FILE "a b"
SHADER multi f SPIRV-BIN FILE "c \"d"
STRUCT inner STRIDE 64
 vec3<float> a OFFSET 4
 uint8 b
END
STRUCT outer
 inner a
 mat2x3<double> b MATRIX_STRIDE 32
 int16[] c ARRAY_STRIDE 16
END
BUFFER a DATA_TYPE outer STD140 SIZE 2 FILL 1
BUFFER b DATA_TYPE vec4<uint8> DATA 1 0x2 -3 4 END # comment
BUFFER c DATA_TYPE float16 SIZE 9 SERIES_FROM .5 INC_BY 1.0e-3
BUFFER d FORMAT R8G8B8A8_UNORM
BUFFER_ADDRESS a IDX 8 OF c OFFSET 4
PIPELINE compute p
 ATTACH f TYPE compute ENTRY_POINT e SPECIALIZE 1 AS float 0.1
 BIND BUFFER_ARRAY a c AS storage_dynamic DESCRIPTOR_SET 0 BINDING 1 OFFSET 0 4 \
  DESCRIPTOR_OFFSET 4 0 DESCRIPTOR_RANGE 4 -1
 BIND BUFFER b AS push_constant
END
DERIVE_PIPELINE q FROM p
 ATTACH v
 SHADER_OPTIMIZATION v
  -O
 END
 SUBGROUP v
  FULLY_POPULATED on REQUIRED_SIZE 8
 END
END
REPEAT 2
 RUN TIMED_EXECUTION q 1 2 3
 COPY b TO d
 EXPECT c IDX 2 TOLERANCE 1% 2 EQ 0.5 NaN
END
EXPECT b EQ_HISTOGRAM_EMD_BUFFER d TOLERANCE 0.1
EXPECT a RMSE_BUFFER a TOLERANCE 1
"#;

const ODD_WORDS: &[&str] = &[
    "0",
    "-1",
    "65536",
    "4294967295",
    "4294967296",
    "18446744073709551615",
    "-18446744073709551615",
    "1e999",
    "nan",
    "0x",
    "\\",
    "\"",
    "#",
    "%",
    "\n",
    "",
    "é",
    "\u{a0}",
    "\0",
    "END",
];

struct Dice(ChaCha8Rng);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.below(from.len())].clone()
    }
}

fn seeds(default: u64) -> impl Iterator<Item = Dice> {
    let count = std::env::var("AMBER_SEEDS").map_or(default, |count| count.parse().unwrap());
    (0..count).map(|seed| Dice(ChaCha8Rng::seed_from_u64(seed)))
}

fn damaged(dice: &mut Dice) -> String {
    let mut words: Vec<_> = SAMPLE
        .split_inclusive([' ', '\n'])
        .map(String::from)
        .collect();
    for _ in 0..=dice.below(2) {
        let (at, other) = (dice.below(words.len()), dice.pick(&words));
        let blank = words[at].replace(|c: char| !c.is_whitespace(), "");
        words[at] = match dice.below(5) {
            0 => other.trim().to_owned() + &blank,
            1 => other + &words[at],
            2 => words[at].chars().filter(|_| dice.below(4) > 0).collect(),
            3 => words[at].trim().to_owned() + dice.pick(ODD_WORDS) + &blank,
            _ => dice.pick(ODD_WORDS).to_owned() + &blank,
        };
    }
    words.concat()
}

#[test]
fn a_damaged_script_is_refused_at_a_place_or_prints_and_parses_alike() {
    SAMPLE.parse::<Script>().unwrap();
    // A device with no features stops each script after planning, and before any worker starts.
    let mut runner = Runner::new(launcher(), gpu::Device::default());
    let mut accepted = 0;
    for mut dice in seeds(4000) {
        let text = damaged(&mut dice);
        match text.parse::<Script>() {
            Err(problem) => {
                let line = problem.at.unwrap().line as usize;
                assert!(
                    (1..=text.split('\n').count()).contains(&line),
                    "{problem}\n{text}"
                );
            }
            Ok(script) => {
                accepted += 1;
                let printed = script.to_string();
                let again: Script = printed
                    .parse()
                    .unwrap_or_else(|problem| panic!("{problem}\n{printed}"));
                let lines = |text: &str| {
                    text.lines()
                        .filter(|line| !line.is_empty())
                        .collect::<Vec<_>>()
                        .join("\n")
                };
                assert_eq!(lines(&again.to_string()), lines(&printed));
                let report = runner.run(&bundle_of(&text), PATIENCE);
                assert!(
                    matches!(report.verdict(), Verdict::Error | Verdict::Unsupported),
                    "{report:?}\n{text}"
                );
            }
        }
    }
    assert!(
        accepted > 100,
        "only {accepted} scripts got past the parser"
    );
}

#[test]
fn any_data_reads_back_as_written_and_a_changed_value_is_found() {
    for mut dice in seeds(300) {
        let scalar = dice.pick(&[
            "int8", "uint16", "int32", "uint64", "float16", "float", "double",
        ]);
        let (columns, rows) = (1 + dice.below(4), 2 + dice.below(3));
        let (ty, each) = match dice.below(3) {
            0 => (scalar.to_owned(), 1),
            _ if columns == 1 => (format!("vec{rows}<{scalar}>"), rows),
            _ => (format!("mat{columns}x{rows}<{scalar}>"), columns * rows),
        };
        let ty = ty + dice.pick(&["", "[]"]) + dice.pick(&["", " STD140", " STD430"]);
        let mut values: Vec<_> = (0..each * (1 + dice.below(3)))
            .map(|_| dice.below(100).to_string())
            .collect();
        let head = format!(
            "#!amber\nBUFFER b DATA_TYPE {ty} DATA {} END\nEXPECT b IDX 0 EQ ",
            values.join(" ")
        );
        let verdict = |values: &[String]| {
            let printed = (head.clone() + &values.join(" "))
                .parse::<Script>()
                .unwrap()
                .to_string();
            run_bundle(Ok(bundle_of(&printed))).verdict()
        };
        assert_eq!(verdict(&values), Verdict::Pass, "{head}");
        let at = dice.below(values.len());
        values[at] = "101".into();
        assert_eq!(verdict(&values), Verdict::Fail, "{head}");
    }
}
