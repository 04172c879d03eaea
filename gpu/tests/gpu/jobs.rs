//! What jobs mean, on every back end.

use crate::support::*;

pub fn keeps_the_meaning_of_jobs(worker: &mut Worker) {
    assert_works(worker);
    runs_a_group_on_ranges(worker);
    repeats_copies_and_reads_in_order(worker);
    starts_each_job_from_its_own_contents(worker);
    binds_uniforms_and_skips_sets(worker);
    times_dispatches(worker);
    assert_eq!(output(worker, &Job::default()), Output::default());
}

fn add_job(worker: &Worker) -> Job {
    job_with(shader(worker.device().backend, ADD))
}

fn runs_a_group_on_ranges(worker: &mut Worker) {
    let mut job = add_job(worker);
    job.buffers[0] = buffer(&(0..32 * 64).collect::<Vec<_>>());
    job.commands = vec![
        Command::Dispatch((0..32).map(|at| add_at(256 * at)).collect()),
        Command::Read(range(0, 0, 32 * 256)),
    ];
    let expected: Vec<_> = (0..32 * 64)
        .map(|at| if at % 64 < 4 { at + 10 } else { at })
        .collect();
    assert_eq!(reads(worker, &job), [expected]);
}

/// Long enough to take several submissions.
fn repeats_copies_and_reads_in_order(worker: &mut Worker) {
    let mut job = add_job(worker);
    let round = vec![
        Command::Repeat {
            count: 700,
            commands: vec![Command::Dispatch(vec![add_at(0)])],
        },
        Command::Read(range(0, 4, 4)),
        Command::Copy {
            from: range(0, 0, 4),
            to: range(0, 12, 4),
        },
    ];
    let never = Command::Repeat {
        count: 0,
        commands: round.clone(),
    };
    let swap_step = Command::Copy {
        from: range(0, 0, 4),
        to: range(1, 0, 4),
    };
    job.commands = vec![
        Command::Repeat {
            count: 3,
            commands: round,
        },
        never,
        swap_step,
        Command::Dispatch(vec![add_at(0)]),
    ];
    job.commands.push(Command::Read(range(0, 0, 16)));
    assert_eq!(
        reads(worker, &job),
        [
            vec![7002],
            vec![14002],
            vec![21002],
            vec![42002, 42003, 42004, 42002]
        ]
    );
}

fn starts_each_job_from_its_own_contents(worker: &mut Worker) {
    for (size, pattern) in [
        (3 << 20, [7, 8, 9, 10]),
        (3 << 20, [0; 4]),
        (1001, [1, 2, 3, 4]),
        (1001, [0; 4]),
        (0, [0; 4]),
    ] {
        let mut contents = pattern.repeat(size / 4 + 1);
        contents.truncate(size);
        contents.iter_mut().take(5).for_each(|byte| *byte ^= 0x55);
        let commands = vec![
            Command::Read(range(1, 0, size as u64)),
            Command::Read(range(0, 0, 2)),
        ];
        let job = Job {
            pipelines: Vec::new(),
            buffers: vec![vec![1, 2, 3].into(), contents.clone().into()],
            commands,
        };
        assert!(
            output(worker, &job).reads == [contents, vec![1, 2]],
            "{size} bytes of {pattern:?}"
        );
    }
}

fn binds_uniforms_and_skips_sets(worker: &mut Worker) {
    let source = "@group(2) @binding(7) var<storage, read_write> out: vec4u; @group(0) @binding(3) var<uniform> factor: vec4u;
        @compute @workgroup_size(1) fn main() { out *= factor; }";
    let mut job = job_with(shader(worker.device().backend, source));
    job.buffers[1] = buffer(&[5, 6, 7, 8]);
    let bindings = vec![
        bind(2, 7, BindingKind::Storage, range(0, 0, 16)),
        bind(0, 3, BindingKind::Uniform, range(1, 0, 16)),
    ];
    job.commands[0] = Command::Dispatch(vec![dispatch(bindings)]);
    assert_eq!(reads(worker, &job), [[5, 12, 21, 32]]);
}

fn times_dispatches(worker: &mut Worker) {
    let mut job = add_job(worker);
    let timed = Command::Dispatch(vec![Dispatch {
        timed: true,
        ..add_at(0)
    }]);
    job.commands.insert(
        0,
        Command::Repeat {
            count: 3,
            commands: vec![timed],
        },
    );
    let output = output(worker, &job);
    assert_eq!(words(&output.reads[0]), [41, 42, 43, 44]);
    assert_eq!(output.nanoseconds.len(), 3);
    assert!(
        output
            .nanoseconds
            .iter()
            .all(|time| (0.0..PATIENCE.as_nanos() as f64).contains(time)),
        "{output:?}"
    );
}

pub fn validated(device: Device) -> Worker {
    Worker::with_options(
        launcher(),
        device,
        Options {
            validation: true,
            ..Options::default()
        },
    )
}

#[test]
fn vulkan_runs_jobs_cleanly_under_the_validation_layers() {
    for device in devices(Backend::Vulkan) {
        keeps_the_meaning_of_jobs(&mut validated(device));
    }
}

#[test]
fn a_race_in_a_job_shows_as_a_validation_error_of_that_job_alone() {
    let mut worker = validated(devices(Backend::Vulkan).remove(0));
    let source = "layout(binding = 0) buffer To { uint to; }; layout(binding = 1) readonly buffer From { uint from; };
        void main() { to = from; }";
    let mut job = job_with(glsl(source));
    let mut back = add_at(0);
    (back.bindings[0].binding, back.bindings[1].binding) = (1, 0);
    job.commands[0] = Command::Dispatch(vec![add_at(0), back]);
    worker.run(&job, PATIENCE).unwrap();
    assert!(
        worker
            .validation_errors()
            .iter()
            .any(|error| error.contains("SYNC-HAZARD")),
        "{}",
        worker.printed()
    );
    assert_works(&mut worker);
}

#[test]
fn vulkan_passes_constants_push_constants_and_descriptor_arrays() {
    let source = "layout(local_size_x_id = 9) in;
        layout(constant_id = 1) const bool on = false;
        layout(constant_id = 2) const int base = 0;
        layout(push_constant) uniform Push { uint extra; };
        layout(binding = 0) buffer Data { uint word[]; } data[2];
        void main() { if (on) data[0].word[gl_LocalInvocationIndex] = data[1].word[0] + base + extra; }";
    let mut job = job_with(glsl(source));
    job.pipelines[0].constants = vec![
        (2, Constant::I32(-3)),
        (9, Constant::U32(3)),
        (1, Constant::Bool(true)),
    ];
    let array = Binding {
        set: 0,
        binding: 0,
        kind: BindingKind::Storage,
        ranges: vec![range(0, 0, 16), range(1, 0, 4)],
    };
    job.commands[0] = Command::Dispatch(vec![Dispatch {
        push_constants: vec![100, 0, 0, 0],
        ..dispatch(vec![array])
    }]);
    for device in devices(Backend::Vulkan) {
        let too_wide = Constant::U32(device.max_workgroup_size[0] + 1);
        let mut worker = validated(device);
        assert_eq!(reads(&mut worker, &job), [[107, 107, 107, 4]]);
        let mut job = job.clone();
        job.pipelines[0].constants[1].1 = too_wide;
        assert!(matches!(
            worker.run(&job, PATIENCE).unwrap(),
            Outcome::Unsupported(_)
        ));
    }
}

#[test]
fn vulkan_writes_device_addresses_into_buffers() {
    let source = "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Cell { uint value; };
        layout(binding = 0) buffer Table { Cell cell; };
        void main() { cell.value += 40; }";
    let mut job = job_with(glsl(source));
    job.buffers[1] = Buffer {
        contents: vec![0; 8],
        addresses: vec![(0, range(0, 8, 4))],
    };
    job.commands[0] = Command::Dispatch(vec![dispatch(vec![bind(
        0,
        0,
        BindingKind::Storage,
        range(1, 0, 8),
    )])]);
    for device in devices(Backend::Vulkan)
        .into_iter()
        .filter(|device| device.has("bufferDeviceAddress"))
    {
        assert_eq!(reads(&mut validated(device), &job), [[1, 2, 43, 4]]);
    }
}

#[test]
fn vulkan_runs_at_the_required_subgroup_size_or_says_that_it_cannot() {
    let source = "#extension GL_KHR_shader_subgroup_basic : require
        layout(binding = 0) buffer Data { uint size; };
        void main() { size = gl_SubgroupSize; }";
    let mut job = job_with(glsl(source));
    for device in devices(Backend::Vulkan) {
        let mut worker = validated(device.clone());
        for size in [2, 4, 8, 32] {
            job.pipelines[0].subgroup_size = Some(size);
            if device.subgroup_sizes.contains(&size) {
                assert_eq!(reads(&mut worker, &job)[0][0], size);
            } else {
                assert_eq!(
                    worker.run(&job, PATIENCE).unwrap(),
                    Outcome::Unsupported(format!("subgroup size {size}"))
                );
            }
        }
    }
}

#[test]
fn a_module_runs_only_where_its_capabilities_are() {
    let source = "#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
        layout(binding = 0) buffer Data { uint64_t wide; };
        void main() { wide += 0xffffffffUL; }";
    let job = job_with(glsl(source));
    for device in devices(Backend::Vulkan) {
        let mut worker = Worker::new(launcher(), device.clone());
        if device.has("shaderInt64") {
            assert_eq!(reads(&mut worker, &job), [[0, 3, 3, 4]]);
        } else {
            assert_eq!(
                worker.run(&job, PATIENCE).unwrap(),
                Outcome::Unsupported("shaderInt64".into())
            );
        }
    }
}
