//! A headless Chromium, driven through the DevTools protocol on a pipe. It exits when the pipe closes.

use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::{Error, unix};

const SETTING: &str = "SHADERFARM_CHROMIUM";
const NAMES: [&str; 5] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
];
const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--enable-unsafe-webgpu",
    // Exact timestamps, and the adapter's name and driver.
    "--enable-webgpu-developer-features",
    "--disable-gpu-shader-disk-cache",
    "--enable-dawn-features=disable_blob_cache",
    // The parent decides what counts as a hang.
    "--disable-gpu-watchdog",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--no-startup-window",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];

pub struct Chromium {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    calls: u64,
    folder: tempfile::TempDir,
}

/// A tab to address calls to.
#[derive(Clone, Debug)]
pub struct Session(String);

fn program() -> Result<PathBuf, Error> {
    let folders: Vec<_> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let on_path = |name: &Path| {
        folders
            .iter()
            .map(|folder| folder.join(name))
            .find(|file| file.is_file())
    };
    match std::env::var_os(SETTING)
        .filter(|name| !name.is_empty())
        .map(PathBuf::from)
    {
        Some(name) => std::path::absolute(&name)
            .ok()
            .filter(|file| file.is_file())
            .or_else(|| on_path(&name))
            .ok_or_else(|| {
                Error::Browser(format!(
                    "{SETTING} is {name:?}, which is no file; set it to Chromium's program"
                ))
            }),
        None => NAMES
            .iter()
            .find_map(|name| on_path(name.as_ref()))
            .ok_or_else(|| {
                Error::Browser(format!(
                    "Chromium is not on PATH; install it, or set {SETTING} to its program"
                ))
            }),
    }
}

impl Chromium {
    /// Starts the program that `SHADERFARM_CHROMIUM` names, or else the one on `PATH`.
    pub fn start() -> Result<Self, Error> {
        Self::start_logging_to(Stdio::null())
    }

    pub(super) fn start_logging_to(log: Stdio) -> Result<Self, Error> {
        let program = program()?;
        let cannot =
            |error: io::Error| Error::Browser(format!("cannot start {program:?}: {error}"));
        let folder = tempfile::Builder::new()
            .prefix("shaderfarm-")
            .tempdir()
            .map_err(cannot)?;
        let mut command = unix::command_with_pipes_on_3_and_4(&program);
        command.args(FLAGS).arg(format!(
            "--user-data-dir={}",
            folder.path().join("profile").display()
        ));
        // Chromium refuses to start its sandbox as root.
        command.args(unix::is_root().then_some("--no-sandbox"));
        for variable in ["TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"] {
            command.env(variable, folder.path());
        }
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .map_err(cannot)?;
        let (input, output) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .expect("both are piped");
        Ok(Self {
            child,
            input,
            output: BufReader::new(output),
            calls: 0,
            folder,
        })
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Opens a tab, without waiting for it to load.
    pub fn open(&mut self, url: &str) -> Result<Session, Error> {
        let target = self.call(
            None,
            "Target.createTarget",
            json!({ "url": url, "newWindow": true }),
        )?;
        let attached = self.call(
            None,
            "Target.attachToTarget",
            json!({ "targetId": target["targetId"], "flatten": true }),
        )?;
        Ok(Session(
            attached["sessionId"].as_str().unwrap_or_default().into(),
        ))
    }

    /// Calls a DevTools method on a tab, or on the browser.
    pub fn call(
        &mut self,
        tab: Option<&Session>,
        method: &str,
        params: Value,
    ) -> Result<Value, Error> {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(Session(id)) = tab {
            request["sessionId"] = id.as_str().into();
        }
        let gone = || {
            Error::Browser(format!(
                "Chromium ended early; check that it starts, or set {SETTING} to one that does"
            ))
        };
        self.input
            .write_all(format!("{request}\0").as_bytes())
            .map_err(|_| gone())?;
        let messages = (&mut self.output).split(0).map_while(Result::ok);
        let mut messages =
            messages.filter_map(|message| serde_json::from_slice::<Value>(&message).ok());
        let mut reply = messages
            .find(|message| message["id"] == self.calls)
            .ok_or_else(gone)?;
        match reply.get("error") {
            Some(error) => Err(Error::Browser(format!("{method}: {}", error["message"]))),
            None => Ok(reply["result"].take()),
        }
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        crate::process::remove_folder(self.folder.path());
    }
}
