//! The worker's own end: answers its parent until the parent is gone.

use std::fs::File;
use std::io::{BufReader, IsTerminal, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Mutex, mpsc};

use crate::check::Totals;
use crate::engine::{Engine, Stop};
use crate::protocol::{GREETING, Reply, Request, encode, read_frame};
use crate::{Backend, Device, Job, Options, Outcome, device, icd, unix, vulkan};

/// Compilers recurse, and a stack that we made too small would look like their crash.
const STACK_BYTES: usize = 256 << 20;
/// How far the process may grow, beyond what its jobs explain, before it is replaced.
const LEAK_BYTES: u64 = 256 << 20;
/// Leaks of device memory and handles do not show in the process's size.
const MAX_JOBS: u64 = 50_000;

static PANIC: Mutex<Option<Stop>> = Mutex::new(None);

/// Turns this process into a worker. Call it first in `main` when the argument is `worker`.
pub fn serve_worker() -> ! {
    if std::io::stdin().is_terminal() {
        eprintln!("shaderfarm starts its workers itself; try `shaderfarm run`");
        std::process::exit(2);
    }
    unix::forbid_core_dumps();
    let (input, mut output) = unix::take_standard_streams().expect("a worker has standard streams");
    send(&mut output, GREETING.as_bytes());
    panic::set_hook(Box::new(record_panic));

    let (requests, inbox) = mpsc::channel::<Vec<u8>>();
    let serving = std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || {
            let mut server = Server {
                output,
                engine: None,
                jobs: 0,
                resident_at_start: 0,
                largest_job: 0,
            };
            for frame in inbox {
                let reply = panic::catch_unwind(AssertUnwindSafe(|| server.answer(frame)))
                    .unwrap_or_else(|_| {
                        let recorded = PANIC.lock().ok().and_then(|mut panic| panic.take());
                        Err(recorded.unwrap_or(Stop::Failed("it panicked".into())))
                    });
                send(
                    &mut server.output,
                    &encode(&reply.unwrap_or_else(Reply::Stopped)),
                );
            }
        });
    // This thread never enters the driver, so it sees the pipe close however the parent ended and
    // whatever the driver is doing.
    let mut input = BufReader::new(input);
    while serving.is_ok() && read_frame(&mut input).is_ok_and(|frame| requests.send(frame).is_ok())
    {
    }
    unix::exit_with_group()
}

fn send(output: &mut File, bytes: &[u8]) {
    if output.write_all(bytes).is_err() {
        unix::exit_with_group();
    }
}

fn record_panic(panic: &panic::PanicHookInfo) {
    let payload = panic.payload();
    let message = payload
        .downcast_ref::<&str>()
        .copied()
        .or(payload.downcast_ref::<String>().map(String::as_str));
    let (file, line) = panic
        .location()
        .map_or(("", 0), |at| (at.file(), at.line()));
    // From the crate's folder on, which reads the same on every machine.
    let start = file
        .rfind("/src/")
        .and_then(|src| file[..src].rfind('/'))
        .map_or(0, |slash| slash + 1);
    let told = format!(
        "panicked at {}:{line}: {}",
        &file[start..],
        message.unwrap_or_default()
    );
    let is_ours = Path::new(file!())
        .parent()
        .is_some_and(|ours| Path::new(file).starts_with(ours));
    if let Ok(mut first) = PANIC.lock() {
        first.get_or_insert(if is_ours {
            Stop::Failed(told)
        } else {
            Stop::Outcome(Outcome::Crash(told))
        });
    }
}

struct Server {
    output: File,
    engine: Option<Box<dyn Engine>>,
    jobs: u64,
    resident_at_start: u64,
    largest_job: u64,
}

impl Server {
    fn answer(&mut self, frame: Vec<u8>) -> Result<Reply, Stop> {
        let request = postcard::from_bytes(&frame)
            .map_err(|error| Stop::Failed(format!("unreadable request: {error}")))?;
        drop(frame);
        match (request, &mut self.engine) {
            (Request::Probe { backend, icd }, _) => probe(backend, icd.as_deref()),
            (Request::Open(device, options), _) => {
                self.engine = Some(open(&device, options).map_err(Stop::Failed)?);
                self.resident_at_start = unix::peak_resident_bytes();
                Ok(Reply::Opened)
            }
            (Request::Run { job, fresh }, Some(engine)) => {
                if fresh {
                    engine.forget_pipelines();
                }
                let output = engine.run(&job, &mut || {
                    send(&mut self.output, &encode(&Reply::Compiled))
                })?;
                Ok(Reply::Ran {
                    output,
                    leaked: self.has_leaked(&job),
                })
            }
            (Request::Translate(job), Some(engine)) => {
                engine.translate(&job).map(Reply::Translated)
            }
            (_, None) => Err(Stop::Failed("no device is open".into())),
        }
    }

    fn has_leaked(&mut self, job: &Job) -> bool {
        /// A job's bytes lie in the request, the job, the staging buffer and the device's buffer.
        const COPIES: u64 = 5;
        self.jobs += 1;
        self.largest_job = self
            .largest_job
            .max(job.buffer_bytes() + Totals::of(&job.commands).read_bytes);
        let allowed = self.resident_at_start + COPIES * self.largest_job + LEAK_BYTES;
        self.jobs >= MAX_JOBS || unix::peak_resident_bytes() > allowed
    }
}

fn probe(backend: Backend, icd: Option<&Path>) -> Result<Reply, Stop> {
    let mut devices = match (backend, icd) {
        (Backend::Vulkan, Some(icd)) => {
            let entry = match vulkan::loader() {
                Ok(entry) => entry,
                Err(why) => return Ok(Reply::NoLoader(why)),
            };
            let mut devices = vulkan::probe(entry).map_err(Stop::Failed)?;
            if !devices.is_empty() {
                let build = icd::build(icd).map_err(Stop::Failed)?;
                devices
                    .iter_mut()
                    .for_each(|device| device.driver_build.clone_from(&build));
            }
            devices
        }
        _ => Vec::new(),
    };
    for device in &mut devices {
        device.settings = device::settings();
        device.address.icd = icd.map(Path::to_owned);
    }
    Ok(Reply::Devices(devices))
}

fn open(device: &Device, options: Options) -> Result<Box<dyn Engine>, String> {
    if options.validation {
        vulkan::require_validation_layer()?;
    }
    match device.backend {
        Backend::Vulkan => Ok(Box::new(vulkan::Vulkan::open(device, options)?)),
        other => Err(format!("no {other} back end")),
    }
}
