use crate::jobs::{keeps_the_meaning_of_jobs, validated};
use crate::support::*;

/// Overrides, sparse bindings and workgroup memory: all that translation has to carry over.
fn overridden() -> Job {
    let source = "
        @id(1) override on: bool; @id(2) override base: i32 = 0; @id(3) override scale: f32; @id(4) override width: u32;
        @group(1) @binding(9) var<storage, read_write> sums: array<u32>;
        @group(1) @binding(4) var<storage> step: u32;
        var<workgroup> zero: u32;
        @compute @workgroup_size(width) fn main(@builtin(local_invocation_index) at: u32) {
            if on { sums[at] += u32(f32(step) * scale) + u32(-base) + zero; }
        }";
    let mut job = job_with(Shader::Wgsl(source.into()));
    job.pipelines[0].constants = vec![
        (1, Constant::Bool(true)),
        (2, Constant::I32(-100)),
        (3, Constant::F32(0.5)),
        (4, Constant::U32(3)),
    ];
    let bindings = vec![
        bind(1, 9, BindingKind::Storage, range(0, 0, 16)),
        bind(1, 4, BindingKind::ReadOnlyStorage, range(1, 0, 4)),
    ];
    job.commands[0] = Command::Repeat {
        count: 2,
        commands: vec![Command::Dispatch(vec![dispatch(bindings)])],
    };
    job
}
const OVERRIDDEN: [[u32; 4]; 1] = [[211, 212, 213, 4]];

/// Only the compiler's own refusal may become a finding.
pub fn tells_refusals_from_limits_and_from_our_faults(worker: &mut Worker) {
    assert_eq!(reads(worker, &overridden()), OVERRIDDEN);
    let (wide, bytes) = (
        worker.device().max_invocations + 1,
        worker.device().max_workgroup_bytes,
    );
    let mut answer = |spoil: &dyn Fn(&mut Job)| {
        let mut job = overridden();
        spoil(&mut job);
        worker.run(&job, PATIENCE)
    };
    let edit = |job: &mut Job, from: &str, to: &str| {
        let Shader::Wgsl(source) = &mut job.pipelines[0].shader else {
            unreachable!()
        };
        *source = source.replace(from, to);
    };
    for is_dispatched in [true, false] {
        let refused = answer(&|job| {
            edit(job, "+ zero", "+ nowhere");
            job.commands.retain(|_| is_dispatched);
        });
        assert!(
            matches!(&refused, Ok(Outcome::Rejected(why)) if why.contains("nowhere")),
            "{refused:?}"
        );
    }
    let lacking: [&dyn Fn(&mut Job); 4] = [
        &|job| job.pipelines[0].constants[3].1 = Constant::U32(wide),
        &|job| {
            edit(
                job,
                "zero: u32",
                &format!("zero: array<u32, {}>", bytes / 4 + 4),
            );
            edit(job, "+ zero", "+ zero[at]");
        },
        &|job| job.pipelines[0].shader = shader(Backend::Vulkan, ADD),
        &|job| job.buffers[0].addresses.push((0, range(1, 0, 4))),
    ];
    for (at, spoil) in lacking.into_iter().enumerate() {
        let answer = answer(spoil);
        assert!(
            matches!(answer, Ok(Outcome::Unsupported(_))),
            "{at}: {answer:?}"
        );
    }
    let malformed: [&dyn Fn(&mut Job); 5] = [
        &|job| job.pipelines[0].entry_point = "other".into(),
        &|job| job.pipelines[0].constants.push((7, Constant::U32(1))),
        &|job| job.pipelines[0].constants.truncate(3),
        &|job| edit(job, "@binding(4)", "@binding(5)"),
        &|job| {
            edit(job, "step: u32", "step: vec4u");
            edit(job, "f32(step)", "f32(step.w)");
        },
    ];
    for (at, spoil) in malformed.into_iter().enumerate() {
        let answer = answer(spoil);
        assert!(matches!(answer, Err(Error::Job(_))), "{at}: {answer:?}");
    }
    assert_works(worker);
}

#[test]
fn wgpu_keeps_the_meaning_of_jobs() {
    for device in devices(Backend::Wgpu) {
        let mut worker = Worker::new(launcher(), device);
        keeps_the_meaning_of_jobs(&mut worker);
        tells_refusals_from_limits_and_from_our_faults(&mut worker);
    }
}

#[test]
fn a_translated_job_does_the_same_on_vulkan() {
    for device in devices(Backend::Wgpu) {
        let twin = devices(Backend::Vulkan)
            .into_iter()
            .find(|twin| twin.is_twin_of(&device))
            .unwrap();
        let mut worker = Worker::new(launcher(), device);
        let translated = worker.translate(&overridden(), PATIENCE).unwrap().unwrap();
        assert_eq!(reads(&mut validated(twin), &translated), OVERRIDDEN);
        assert_eq!(reads(&mut worker, &overridden()), OVERRIDDEN);
    }
}

#[test]
fn translation_gives_the_very_words_that_the_driver_gets() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut worker = Worker::new(
        launcher().with_env("MODULES", log.path()),
        unruly(Backend::Wgpu),
    );
    let translated = worker.translate(&overridden(), PATIENCE).unwrap().unwrap();
    output(&mut worker, &overridden());
    assert_eq!(
        translated.pipelines[0].shader,
        Shader::Spirv(words(&std::fs::read(log.path()).unwrap()))
    );
}

#[test]
fn translation_works_where_the_driver_crashes_but_not_where_naga_refuses() {
    let mut worker = Worker::new(launcher(), unruly(Backend::Wgpu));
    assert!(
        worker
            .translate(&ordering(Backend::Wgpu, "crash"), PATIENCE)
            .unwrap()
            .is_ok()
    );
    let refused = worker
        .translate(&job_with(Shader::Wgsl("fn".into())), PATIENCE)
        .unwrap();
    assert!(matches!(refused, Err(Outcome::Rejected(_))), "{refused:?}");
}

/// The shader sets off a bug of naga 31. When that is mended, the test needs another.
#[test]
fn a_panic_in_naga_is_a_crash_that_costs_no_process() {
    let source = "
        @id(0) override c: u32 = 1u;
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(1) fn main(@builtin(local_invocation_index) at: u32) {
            let v = vec2<u32>(0u, c).xyxy;
            out[0] = at % 1u + (v.y + 0u);
        }";
    let mut worker = Worker::new(launcher(), devices(Backend::Wgpu).remove(0));
    assert_works(&mut worker);
    let process = worker.process_id();
    for _ in 0..3 {
        let outcome = worker.run(&job_with(Shader::Wgsl(source.into())), PATIENCE);
        assert!(
            matches!(&outcome, Ok(Outcome::Crash(why)) if why.contains("naga")),
            "{outcome:?}"
        );
    }
    tells_refusals_from_limits_and_from_our_faults(&mut worker);
    assert_eq!(worker.process_id(), process);
}
