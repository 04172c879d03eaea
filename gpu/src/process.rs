//! The parent's end of one worker process.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use crate::protocol::{GREETING, Reply, read_frame};
use crate::{Error, Launcher, unix};

/// How much of a job's output is kept.
const TAIL_BYTES: u64 = 16 << 10;
/// How long finding or opening a device may take, on a machine where many workers do so at once.
pub const START_TIMEOUT: Duration = Duration::from_secs(120);

const NO_SHADER_CACHES: [(&str, &str); 5] = [
    ("MESA_SHADER_CACHE_DISABLE", "true"),
    ("DISABLE_VK_LAYER_VALVE_steam_fossilize_1", "1"),
    ("__GL_SHADER_DISK_CACHE", "0"),
    ("AMD_VK_USE_PIPELINE_CACHE", "false"),
    ("VK_KHRONOS_VALIDATION_CHECK_SHADERS_CACHING", "false"),
];

/// A compiler frees and takes the same megabytes for each shader. Left alone, glibc gives them back
/// to the kernel every time.
const KEEP_FREED_MEMORY: [(&str, &str); 2] = [
    ("MALLOC_TRIM_THRESHOLD_", "67108864"),
    ("MALLOC_MMAP_THRESHOLD_", "33554432"),
];

/// Why no answer came. The process is gone in each case.
pub enum Silence {
    Died(ExitStatus),
    TimedOut,
}

pub struct Process {
    child: Child,
    status: Option<ExitStatus>,
    requests: Sender<Vec<u8>>,
    replies: Receiver<Reply>,
    greeted: Arc<AtomicBool>,
    /// Standard output and error. Unlike a pipe, a file holds all of a job's words by the time its
    /// answer arrives, and never makes the driver wait.
    log: File,
    printed: Vec<u8>,
    folder: Option<PathBuf>,
    /// Whether the last request got past compiling.
    pub compiled: bool,
}

impl Process {
    pub fn spawn(
        launcher: &Launcher,
        icd: Option<&Path>,
        settings: &[(&str, &str)],
    ) -> Result<Self, Error> {
        let log = tempfile::Builder::new()
            .append(true)
            .tempfile()
            .map_err(Error::Log)?
            .into_file();
        let mut command = Command::new(&launcher.program);
        command
            .args(&launcher.args)
            .envs(NO_SHADER_CACHES)
            .envs(KEEP_FREED_MEMORY)
            .envs(launcher.env.iter().cloned());
        command.envs(settings.iter().copied());
        // Mesa's device chooser reorders devices and talks to the display server.
        command.env("NODEVICE_SELECT", "1");
        if let Some(icd) = icd {
            command
                .env("VK_DRIVER_FILES", icd)
                .env("VK_ICD_FILENAMES", icd)
                .env_remove("VK_ADD_DRIVER_FILES");
        }
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone().map_err(Error::Log)?);
        unix::own_group(&mut command);
        let cannot = |error: io::Error| Error::Spawn {
            program: launcher.program.clone(),
            reason: error.to_string(),
        };
        let mut child = command.spawn().map_err(cannot)?;

        let pipes = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .expect("both are piped");
        let (requests, outbox) = mpsc::channel();
        let (inbox, replies) = mpsc::channel();
        let greeted = Arc::new(AtomicBool::new(false));
        let process = Self {
            greeted: Arc::clone(&greeted),
            child,
            status: None,
            requests,
            replies,
            log,
            printed: Vec::new(),
            folder: None,
            compiled: false,
        };
        std::thread::Builder::new()
            .spawn(move || relay(pipes, outbox, inbox, &greeted))
            .map_err(cannot)?;
        Ok(process)
    }

    pub fn is_alive(&self) -> bool {
        !unix::has_exited(self.id())
    }

    pub fn has_greeted(&self) -> bool {
        self.greeted.load(Ordering::Relaxed)
    }

    /// The error for a program that ended before it became a worker.
    pub fn no_worker(&mut self, launcher: &Launcher, status: ExitStatus) -> Error {
        Error::Spawn {
            program: launcher.program.clone(),
            reason: with_last_line(status, &self.take_printed()),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends an encoded request and waits for its answer.
    pub fn ask(&mut self, request: Vec<u8>, timeout: Duration) -> Result<Reply, Silence> {
        const TICK: Duration = Duration::from_millis(100);
        self.compiled = false;
        // A failure shows below, as the end of the replies.
        let _ = self.requests.send(request);
        // Counting ticks, not the clock, keeps Ctrl-Z or a paused container from looking like a hang.
        let mut left = timeout;
        let answer = loop {
            match self.replies.recv_timeout(left.min(TICK)) {
                Ok(Reply::Compiled) => self.compiled = true,
                Ok(Reply::MadeFolder(folder)) => self.folder = Some(folder),
                Ok(reply) => break Ok(reply),
                Err(RecvTimeoutError::Disconnected) => break Err(Silence::Died(self.end())),
                Err(RecvTimeoutError::Timeout) if left <= TICK => {
                    self.end();
                    break Err(Silence::TimedOut);
                }
                Err(RecvTimeoutError::Timeout) => {
                    left -= TICK;
                    let _ = self.drain_log();
                }
            }
        };
        // The answer counts even where the words that came with it cannot be read.
        let _ = self.drain_log();
        answer
    }

    /// The end of what the process has printed since the last call.
    pub fn take_printed(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.printed))
            .trim()
            .into()
    }

    fn drain_log(&mut self) -> io::Result<()> {
        let length = self.log.metadata()?.len();
        if length == 0 {
            return Ok(());
        }
        self.log
            .seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES)))?;
        (&self.log)
            .take(TAIL_BYTES)
            .read_to_end(&mut self.printed)?;
        self.printed
            .drain(..self.printed.len().saturating_sub(TAIL_BYTES as usize));
        self.log.set_len(0)
    }

    fn end(&mut self) -> ExitStatus {
        *self.status.get_or_insert_with(|| {
            // A process that closed its pipe by dying keeps the status that it died with.
            unix::kill_group(self.child.id());
            self.child.wait().unwrap_or_default()
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
        if let Some(folder) = &self.folder {
            remove_folder(folder);
        }
    }
}

/// Removes a folder in which dying processes may still be writing.
pub fn remove_folder(folder: &Path) {
    for _ in 0..20 {
        if std::fs::remove_dir_all(folder).is_ok() || !folder.exists() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Does the blocking reads and writes, so that [`Process::ask`] can give up on them.
fn relay(
    (mut input, output): (ChildStdin, ChildStdout),
    requests: Receiver<Vec<u8>>,
    replies: Sender<Reply>,
    greeted: &AtomicBool,
) -> Option<()> {
    let mut output = BufReader::new(output);
    let mut line = Vec::new();
    while !line.ends_with(GREETING.as_bytes()) {
        line.clear();
        output
            .read_until(b'\n', &mut line)
            .ok()
            .filter(|&length| length > 0)?;
    }
    greeted.store(true, Ordering::Relaxed);
    for request in requests {
        input.write_all(&request).ok()?;
        loop {
            let reply = postcard::from_bytes(&read_frame(&mut output).ok()?).ok()?;
            let is_progress = matches!(reply, Reply::Compiled | Reply::MadeFolder(_));
            replies.send(reply).ok()?;
            if !is_progress {
                break;
            }
        }
    }
    None
}

/// `what` happened, followed by the driver's words if it had any.
pub fn with_words(what: impl std::fmt::Display, words: &str) -> String {
    if words.is_empty() {
        what.to_string()
    } else {
        format!("{what}\n{words}")
    }
}

/// The same on one line, for an [`Error`].
pub fn with_last_line(what: impl std::fmt::Display, words: &str) -> String {
    match words.lines().last() {
        Some(line) => format!("{what}, after {line:?}"),
        None => what.to_string(),
    }
}
