//! A store in a temporary folder, and commands on it.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{json, shaderfarm};

/// One device, so that a test's cost does not depend on how many drivers are installed.
pub const ONE_DEVICE: &str = "--backend vulkan --device 0";

pub struct Farm {
    folder: TempDir,
    /// What puts the planted faults beneath every command.
    pub faults: Vec<(String, String)>,
}

impl Farm {
    pub fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            faults: Vec::new(),
        }
    }

    pub fn with_fault(name: &str) -> Self {
        let farm = Self::new();
        Self {
            faults: faults::layer_environment(farm.path("layer"), &[name]).unwrap(),
            ..farm
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs in the folder. The words are separated by spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut command = shaderfarm(&words.split(' ').collect::<Vec<_>>());
        command
            .current_dir(self.folder.path())
            .envs(self.faults.iter().cloned());
        command
    }

    pub fn on_store(&self, words: &str) -> Command {
        let mut command = self.command(words);
        command.args(["--store", "the store"]);
        command
    }

    pub fn run(&self, words: &str) -> Command {
        self.on_store(&format!(
            "run {ONE_DEVICE} --family scalar --statements 6 {words}"
        ))
    }

    #[track_caller]
    pub fn list(&self, words: &str) -> Vec<Value> {
        serde_json::from_value(json(&mut self.on_store(words))).unwrap()
    }

    /// Waits until that campaign has run more programs than `cases`, and returns how many.
    pub fn await_progress(&self, campaign: usize, cases: u64) -> u64 {
        eventually(|| {
            let campaigns = self.list("campaign list");
            campaigns.get(campaign)?["cases"]
                .as_u64()
                .filter(|&now| now > cases)
        })
    }
}

#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(
            started.elapsed() < Duration::from_secs(120),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// A process that is killed when this is dropped.
pub struct Background(pub Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(
            command
                .arg("--json")
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    /// Waits for the one value that it prints.
    pub fn json(&mut self) -> Value {
        let values = serde_json::Deserializer::from_reader(self.0.stdout.as_mut().unwrap());
        values.into_iter().next().unwrap().unwrap()
    }

    /// Presses Ctrl-C, and checks that the process ends well.
    #[cfg(unix)]
    pub fn interrupt(&mut self) {
        let kill = format!("kill -INT {}", self.0.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
