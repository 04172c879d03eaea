//! The worker's own end: answers its parent until the parent is gone.

use std::fs::File;
use std::io::{BufReader, IsTerminal, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Mutex, mpsc};

use crate::browser::{Headless, close_headless};
use crate::check::Totals;
use crate::engine::{Engine, Stop};
use crate::protocol::{GREETING, Reply, Request, encode, read_frame};
use crate::vulkan::Extensions;
use crate::{Backend, Device, Job, Options, Outcome, device, icd, unix, vulkan, webgpu};

/// Compilers recurse, and a stack that we made too small would look like their crash.
const STACK_BYTES: usize = 256 << 20;
/// How far the process may grow, beyond what its jobs explain, before it is replaced.
const LEAK_BYTES: u64 = 256 << 20;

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
                twins: Vec::new(),
                jobs: 0,
                resident_at_start: 0,
                largest_job: 0,
            };
            for frame in inbox {
                let reply = panic::catch_unwind(AssertUnwindSafe(|| server.answer(frame)))
                    .unwrap_or_else(|_| {
                        let recorded = PANIC.lock().ok().and_then(|mut panic| panic.take());
                        Err(match (recorded, &server.engine) {
                            (Some(Stop::Outcome(Outcome::Crash(told))), Some(engine)) => {
                                engine.explain_panic(told)
                            }
                            (Some(stop), _) => stop,
                            (None, _) => Stop::Failed("it panicked".into()),
                        })
                    });
                let reply = reply.unwrap_or_else(|stop| Reply::Stopped {
                    usable: server
                        .engine
                        .as_ref()
                        .is_some_and(|engine| engine.is_usable_after(&stop)),
                    stop,
                });
                send(&mut server.output, &encode(&reply));
            }
        });
    // This thread never enters the driver, so it sees the pipe close however the parent ended and
    // whatever the driver is doing.
    let mut input = BufReader::new(input);
    while serving.is_ok() && read_frame(&mut input).is_ok_and(|frame| requests.send(frame).is_ok())
    {
    }
    exit()
}

fn exit() -> ! {
    close_headless();
    unix::exit_with_group()
}

fn send(output: &mut File, bytes: &[u8]) {
    if output.write_all(bytes).is_err() {
        exit();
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
    /// What probing Vulkan found.
    twins: Vec<Device>,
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
            (Request::Probe { backend, icd }, _) => {
                self.probe(backend, icd.as_deref()).map_err(Stop::Failed)
            }
            (Request::Open(device, options), _) => {
                self.engine = Some(self.open(&device, options).map_err(Stop::Failed)?);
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
        self.engine
            .as_ref()
            .is_some_and(|engine| self.jobs >= engine.max_jobs())
            || unix::peak_resident_bytes() > allowed
    }
}

/// The devices of the one Vulkan driver that this process sees.
fn vulkan_devices(
    icd: Option<&Path>,
    extensions: Extensions,
) -> Result<Option<Vec<Device>>, String> {
    icd.map(|_| vulkan::probe(vulkan::loader()?, extensions))
        .transpose()
}

fn start_chromium(output: &mut File) -> Result<Headless, String> {
    Headless::start(|folder| send(output, &encode(&Reply::MadeFolder(folder))))
}

impl Server {
    fn probe(&mut self, backend: Backend, icd: Option<&Path>) -> Result<Reply, String> {
        let mut devices = match (backend, icd) {
            (Backend::Vulkan, None) => Vec::new(),
            (Backend::Vulkan, Some(icd)) => {
                self.twins = match vulkan::loader() {
                    Ok(entry) => vulkan::probe(entry, Extensions::All)?,
                    Err(why) => return Ok(Reply::NoLoader(why)),
                };
                if !self.twins.is_empty() {
                    let build = icd::build(icd)?;
                    self.twins
                        .iter_mut()
                        .for_each(|device| device.driver_build.clone_from(&build));
                }
                self.twins.clone()
            }
            (Backend::Wgpu, _) => webgpu::probe(icd.and(Some(&self.twins))),
            (Backend::Browser, _) => vec![start_chromium(&mut self.output)?.device],
        };
        for device in &mut devices {
            device.settings = device::settings();
            device.address.icd = icd.map(Path::to_owned);
        }
        Ok(Reply::Devices(devices))
    }

    fn open(&mut self, device: &Device, options: Options) -> Result<Box<dyn Engine>, String> {
        let extensions = if options.validation {
            vulkan::validated_extensions()?
        } else {
            Extensions::All
        };
        Ok(match device.backend {
            Backend::Vulkan => Box::new(vulkan::Vulkan::open(device, options, extensions)?),
            Backend::Wgpu => Box::new(webgpu::Wgpu::open(
                device,
                vulkan_devices(device.address.icd.as_deref(), extensions)?.as_deref(),
            )?),
            Backend::Browser => {
                let headless = start_chromium(&mut self.output)?;
                device::find(std::slice::from_ref(&headless.device), device)?;
                Box::new(headless)
            }
        })
    }
}
