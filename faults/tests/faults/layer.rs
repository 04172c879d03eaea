use std::time::Duration;

use gpu::{
    Backend, Binding, BindingKind, Buffer, Command, Device, Discovery, Dispatch, Job, Outcome,
    Pipeline, Range, Shader, Worker,
};
use shaderfarm_faults::{DEVICE_VARIABLE, layer_environment};
use std::sync::LazyLock;
use tempfile::TempDir;

use crate::tools::{bytes, shader, words};

gpu::test_launcher!();

const TIMEOUT: Duration = Duration::from_secs(60);
const PRODUCT: &str =
    "void main() { if (id == 0u) for (uint i = 0u; i < w[1]; i++) w[0] = w[2] * w[3]; }";
const SUM: &str = "void main() { if (id == 0u) w[0] = w[2] + w[3]; }";

static DEVICES: LazyLock<Vec<Device>> =
    LazyLock::new(|| gpu::discover(&launcher(), &Discovery::default()).unwrap());

/// A software driver beneath the layer.
struct Faulty {
    worker: Worker,
    _layer: TempDir,
}

impl Faulty {
    fn new(names: &[&str]) -> Faulty {
        Faulty::with(Backend::Vulkan, "", names)
    }

    fn with(backend: Backend, only_device: &str, names: &[&str]) -> Faulty {
        let layer = tempfile::tempdir().unwrap();
        let mut launcher = launcher().with_env(DEVICE_VARIABLE, only_device);
        for (name, value) in layer_environment(layer.path(), names).unwrap() {
            launcher = launcher.with_env(name, value);
        }
        let device = DEVICES
            .iter()
            .find(|device| device.software && device.backend == backend)
            .unwrap();
        Faulty {
            worker: Worker::new(launcher, device.clone()),
            _layer: layer,
        }
    }

    fn outcome(&mut self, job: &Job) -> Outcome {
        self.worker.run(job, TIMEOUT).unwrap()
    }

    fn run(&mut self, job: &Job) -> Vec<u32> {
        match self.outcome(job) {
            Outcome::Done(output) => words(&output.reads[0]),
            other => panic!("{other:?}"),
        }
    }
}

fn job(code: &str) -> Job {
    job_of(Shader::Spirv(shader("", code)))
}

/// One workgroup, over a buffer that counts from 0 to 127.
fn job_of(shader: Shader) -> Job {
    let range = Range {
        buffer: 0,
        offset: 0,
        size: 512,
    };
    let dispatch = Dispatch {
        pipeline: 0,
        bindings: vec![Binding {
            set: 0,
            binding: 0,
            kind: BindingKind::Storage,
            ranges: vec![range],
        }],
        push_constants: Vec::new(),
        workgroups: [1; 3],
        timed: false,
    };
    Job {
        pipelines: vec![Pipeline {
            shader,
            entry_point: "main".into(),
            constants: Vec::new(),
            subgroup_size: None,
            subgroup_flags: Default::default(),
        }],
        buffers: vec![Buffer {
            contents: bytes(&Vec::from_iter(0..128)),
            ..Buffer::default()
        }],
        commands: vec![Command::Dispatch(vec![dispatch]), Command::Read(range)],
    }
}

#[test]
fn ten_faults_at_once_each_give_their_own_wrong_result() {
    let cases = [
        ("iadd-to-isub", "w[90] + w[70]", 160, 20),
        ("imul-to-iadd", "w[90] * w[70]", 6300, 160),
        (
            "sdiv-to-udiv",
            "uint(-int(w[90]) / int(w[70]))",
            -1i32 as u32,
            (-90i32 as u32) / 70,
        ),
        ("ult-to-ule", "uint(w[90] < 90u)", 0, 1),
        (
            "smulextended-to-umulextended",
            "high(-int(w[90]), int(w[70]))",
            u32::MAX,
            69,
        ),
        ("ftos-rounds", "uint(int(float(w[91]) * 0.5))", 45, 46),
        ("bitcount-top-bit-lost", "uint(bitCount(~w[64]))", 31, 30),
        (
            "atomic-umax-returns-new",
            "atomicMax(w[100], 200u)",
            100,
            200,
        ),
        (
            "atomic-cas-swapped",
            "(atomicCompSwap(w[101], 101u, 7u), w[101])",
            7,
            101,
        ),
        (
            "atomic-xor-dropped",
            "(atomicXor(w[102], 1u), w[102])",
            103,
            102,
        ),
    ];
    let body: String = cases
        .iter()
        .enumerate()
        .map(|(at, case)| format!("w[{at}] = {};", case.1))
        .collect();
    let job = job(&format!(
        "uint high(int a, int b) {{ int h, l; imulExtended(a, b, h, l); return uint(h); }}
        void main() {{ if (id == 0u) {{ {body} }} }}"
    ));
    assert_eq!(Faulty::new(&[]).run(&job)[..10], cases.map(|case| case.2));
    assert_eq!(
        Faulty::new(&cases.map(|case| case.0)).run(&job)[..10],
        cases.map(|case| case.3)
    );
}

#[test]
fn a_split_exchange_loses_values() {
    let job = job("void main() { w[id] = atomicExchange(w[64], id); }");
    let distinct =
        |names| std::collections::BTreeSet::from_iter(&Faulty::new(names).run(&job)[..65]).len();
    assert_eq!(distinct(&[]), 65);
    assert!(distinct(&["atomic-exchange-split"]) < 65);
}

#[test]
fn a_dropped_barrier_lets_invocations_read_too_early() {
    let job = job(
        "shared uint s[64]; void main() { s[id] = id + 1000u; barrier(); w[id] = s[63u - id]; }",
    );
    let expected = Vec::from_iter((1000..1064).rev());
    assert_eq!(Faulty::new(&[]).run(&job)[..64], expected);
    assert_ne!(Faulty::new(&["barrier-dropped"]).run(&job)[..64], expected);
}

#[test]
fn a_fault_reaches_wgpu() {
    let wgsl = "@group(0) @binding(0) var<storage, read_write> w: array<u32>;
        @compute @workgroup_size(1) fn main() { w[0] = w[2] * w[3]; }";
    assert_eq!(
        Faulty::with(Backend::Wgpu, "", &["imul-to-iadd"]).run(&job_of(Shader::Wgsl(wgsl.into())))
            [0],
        5
    );
}

#[test]
fn a_fault_can_be_kept_to_one_device() {
    let name = Faulty::new(&[]).worker.device().name.to_uppercase();
    let product =
        |device| Faulty::with(Backend::Vulkan, device, &["imul-to-iadd"]).run(&job(PRODUCT))[0];
    assert_eq!((product(&name), product("another device")), (5, 6));
}

#[test]
fn a_flaky_fault_fires_now_and_then_on_one_pipeline() {
    let (mut faulty, job) = (Faulty::new(&["imul-to-iadd/10"]), job(PRODUCT));
    let results: Vec<_> = (0..400).map(|_| faulty.run(&job)[0]).collect();
    assert!(results.iter().all(|result| [5, 6].contains(result)));
    // Five standard deviations either side of 40.
    let wrong = results.iter().filter(|&&result| result == 5).count();
    assert!((10..=75).contains(&wrong), "{wrong}");
}

#[test]
fn failures_strike_only_modules_with_a_site() {
    let (sum, product) = (job(SUM), job(PRODUCT));
    for effect in ["crash", "reject", "device-lost", "hang"] {
        let name = format!("{effect}:imul@loop");
        let mut faulty = Faulty::new(&[&name]);
        assert_eq!(faulty.run(&sum)[0], 5);
        let timeout = if effect == "hang" {
            Duration::from_secs(1)
        } else {
            TIMEOUT
        };
        match (effect, faulty.worker.run(&product, timeout).unwrap()) {
            ("crash", Outcome::Crash(words)) => assert!(words.contains(&name), "{words}"),
            ("reject", Outcome::Rejected(_))
            | ("device-lost", Outcome::DeviceLost(_))
            | ("hang", Outcome::Hang(_)) => {}
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_flaky_crash_strikes_some_runs_and_spares_others() {
    let (mut faulty, job) = (Faulty::new(&["crash:imul/3"]), job(PRODUCT));
    assert!((0..100).any(|_| matches!(faulty.outcome(&job), Outcome::Done(_))));
    assert!((0..100).any(|_| matches!(faulty.outcome(&job), Outcome::Crash(_))));
}

#[test]
fn a_wrong_name_is_refused_before_any_process_starts() {
    let dir = tempfile::tempdir().unwrap();
    for (name, complaint) in [
        ("explode:imul", "unknown effect"),
        ("crash:imul-to-iadd", "unknown operation"),
        ("imul-to-iadd/0", "bad rate"),
    ] {
        let error = layer_environment(dir.path(), &[name])
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(complaint), "{error}");
    }
}
