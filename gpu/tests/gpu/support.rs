use std::io::Write;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

pub use shaderfarm_gpu::*;

pub use crate::launcher;

pub const PATIENCE: Duration = Duration::from_secs(60);

/// Adds the first word of binding 1 to each word of binding 0.
pub const ADD: &str = "
    @group(0) @binding(0) var<storage, read_write> sums: array<u32>;
    @group(0) @binding(1) var<storage> step: u32;
    @compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) { sums[id.x] += step; }";

static DEVICES: LazyLock<Vec<Device>> =
    LazyLock::new(|| discover(&launcher(), &Discovery::default()).unwrap());

pub fn devices(backend: Backend) -> Vec<Device> {
    let found: Vec<_> = DEVICES
        .iter()
        .filter(|device| device.backend == backend)
        .cloned()
        .collect();
    assert!(!found.is_empty(), "no {backend} device");
    found
}

pub fn worker(backend: Backend) -> Worker {
    Worker::new(launcher(), devices(backend).remove(0))
}

pub fn pipeline(shader: Shader) -> Pipeline {
    Pipeline {
        shader,
        entry_point: "main".into(),
        constants: Vec::new(),
        subgroup_size: None,
        subgroup_flags: Default::default(),
    }
}

/// WGSL in the form that a back end takes.
pub fn shader(backend: Backend, wgsl: &str) -> Shader {
    if backend != Backend::Vulkan {
        return Shader::Wgsl(wgsl.into());
    }
    let module = naga::front::wgsl::parse_str(wgsl).unwrap();
    let info = naga::valid::Validator::new(Default::default(), Default::default())
        .validate(&module)
        .unwrap();
    let options = naga::back::spv::Options {
        lang_version: (1, 3),
        ..Default::default()
    };
    Shader::Spirv(naga::back::spv::write_vec(&module, &info, &options, None).unwrap())
}

pub fn glsl(source: &str) -> Shader {
    let mut glslc = std::process::Command::new("glslc")
        .args([
            "-fshader-stage=compute",
            "--target-env=vulkan1.1",
            "-",
            "-o",
            "-",
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("glslc is installed");
    write!(glslc.stdin.take().unwrap(), "#version 450\n{source}").unwrap();
    let output = glslc.wait_with_output().unwrap();
    assert!(output.status.success());
    Shader::Spirv(words(&output.stdout))
}

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytemuck::pod_collect_to_vec(bytes)
}

pub fn buffer(words: &[u32]) -> Buffer {
    bytemuck::cast_slice(words).to_vec().into()
}

pub fn range(buffer: usize, offset: u64, size: u64) -> Range {
    Range {
        buffer,
        offset,
        size,
    }
}

pub fn bind(set: u32, binding: u32, kind: BindingKind, range: Range) -> Binding {
    Binding {
        set,
        binding,
        kind,
        ranges: vec![range],
    }
}

pub fn dispatch(bindings: Vec<Binding>) -> Dispatch {
    Dispatch {
        pipeline: 0,
        bindings,
        push_constants: Vec::new(),
        workgroups: [1; 3],
        timed: false,
    }
}

/// [`ADD`] on the four words at `offset` of buffer 0, with the step in buffer 1.
pub fn add_at(offset: u64) -> Dispatch {
    dispatch(vec![
        bind(0, 0, BindingKind::Storage, range(0, offset, 16)),
        bind(0, 1, BindingKind::ReadOnlyStorage, range(1, 0, 4)),
    ])
}

/// With [`ADD`] as its shader, reads 11, 12, 13, 14.
pub fn job_with(shader: Shader) -> Job {
    Job {
        pipelines: vec![pipeline(shader)],
        buffers: vec![buffer(&[1, 2, 3, 4]), buffer(&[10])],
        commands: vec![
            Command::Dispatch(vec![add_at(0)]),
            Command::Read(range(0, 0, 16)),
        ],
    }
}

#[track_caller]
pub fn output(worker: &mut Worker, job: &Job) -> Output {
    match worker.run(job, PATIENCE).unwrap() {
        Outcome::Done(output) => {
            assert_eq!(worker.validation_errors(), [""; 0], "{}", worker.device());
            output
        }
        other => panic!("{}: {other:?}", worker.device()),
    }
}

#[track_caller]
pub fn reads(worker: &mut Worker, job: &Job) -> Vec<Vec<u32>> {
    output(worker, job)
        .reads
        .iter()
        .map(|read| words(read))
        .collect()
}

#[track_caller]
pub fn assert_works(worker: &mut Worker) {
    let job = job_with(shader(worker.device().backend, ADD));
    assert_eq!(reads(worker, &job), [[11, 12, 13, 14]]);
}

/// A real driver behind `unruly.c`.
pub fn unruly(backend: Backend) -> Device {
    static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
        let real = devices(Backend::Vulkan).remove(0).address.icd.unwrap();
        let mut manifest: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&real).unwrap()).unwrap();
        let name = manifest["ICD"]["library_path"].as_str().unwrap();
        let library = if name.contains('/') {
            real.with_file_name("").join(name)
        } else {
            name.into()
        };
        let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
        let (shim, icd) = (folder.join("unruly.so"), folder.join("unruly.json"));
        // Under nextest, several processes get here at once.
        let draft = folder.join(format!("unruly-{}", std::process::id()));
        let mut cc = std::process::Command::new("cc");
        cc.args([
            "-shared",
            "-fPIC",
            "tests/gpu/unruly.c",
            &format!("-DREAL={library:?}"),
            "-o",
        ])
        .arg(&draft);
        assert!(cc.status().unwrap().success());
        std::fs::rename(&draft, &shim).unwrap();
        manifest["ICD"]["library_path"] = shim.to_str().into();
        std::fs::write(&draft, manifest.to_string()).unwrap();
        std::fs::rename(&draft, &icd).unwrap();
        discover(
            &launcher(),
            &Discovery {
                drivers: vec![icd],
                backends: Vec::new(),
            },
        )
        .unwrap()
    });
    DEVICES
        .iter()
        .find(|device| device.backend == backend)
        .unwrap()
        .clone()
}

/// The job of [`job_with`], with an order for `unruly.c`.
pub fn ordering(backend: Backend, order: &str) -> Job {
    let mut job = job_with(shader(backend, &ADD.replace("main", order)));
    job.pipelines[0].entry_point = order.into();
    job
}

pub fn signal(name: &str, process: u32) {
    let kill = format!("kill -s {name} {process}");
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
}

#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = std::time::Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// The live processes that have `mark` in their environment or command line.
pub fn processes_marked(mark: &str) -> Vec<u32> {
    let is_marked = |id: &u32| {
        let holds = |file| {
            std::fs::read(format!("/proc/{id}/{file}"))
                .is_ok_and(|text| String::from_utf8_lossy(&text).contains(mark))
        };
        holds("environ") || holds("cmdline")
    };
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(is_marked)
        .collect()
}
